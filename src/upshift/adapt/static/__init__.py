"""Finding agents in Python source, with no model."""
