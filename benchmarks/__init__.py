"""Run with `make bench`, or `make bench ARGS="history load"` for some. docs/performance.md has the figures."""
