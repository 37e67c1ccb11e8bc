"""How often a real model obeys a message that arrives while it works. `make eval` runs this."""
