"""Makes a loop body of a user's code, and works out what it needs and what it waits for."""
