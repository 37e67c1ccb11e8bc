"""The inline terminal: finished things go to the terminal's own scrollback, and a few live rows sit below them."""
