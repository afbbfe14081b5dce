"""Adapter files as validated models."""
