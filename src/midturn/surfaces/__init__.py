"""The ways in: each translates commands and events, and holds no rule of its own."""
