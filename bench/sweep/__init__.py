"""Which forms, on which cores; saving and resuming."""
