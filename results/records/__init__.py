"""What a run is, and its JSON."""
