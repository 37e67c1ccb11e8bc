"""The data and the protocols that every other part speaks in."""
