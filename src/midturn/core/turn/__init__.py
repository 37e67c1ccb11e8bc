"""One turn. Start with `loop.py`."""
