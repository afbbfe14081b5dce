"""From failures to edits, and the gate that an edit must pass."""
