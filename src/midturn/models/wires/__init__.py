"""A file for each protocol that model services speak, and what they share."""
