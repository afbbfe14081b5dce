"""The loopback proxy and what it records."""
