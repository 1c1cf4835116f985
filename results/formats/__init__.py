"""One module for each file format: `write(run)` gives its text, and `read(...)` gives a run."""
