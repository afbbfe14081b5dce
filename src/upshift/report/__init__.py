"""Views of one result."""
