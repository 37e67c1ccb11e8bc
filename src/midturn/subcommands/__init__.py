"""One module for each way to run the program. `main(args)` returns the exit status."""
