"""The model services."""
