"""Records in, state out."""
