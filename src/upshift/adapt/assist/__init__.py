"""A model reads what static analysis cannot, and each of its claims is checked against the source."""
