"""Is B worse than A, and how else does it differ?"""
