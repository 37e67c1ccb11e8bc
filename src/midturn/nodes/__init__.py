"""Many sessions in one process, and many such processes on one store. docs/nodes.md has the design."""
