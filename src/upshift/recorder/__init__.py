"""Runs on disk, and what they cost."""
