"""midturn."""
