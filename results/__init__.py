"""Records, the store, comparison, exports and the dashboard."""
