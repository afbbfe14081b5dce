"""Source code or a capture, turned into an adapter."""
