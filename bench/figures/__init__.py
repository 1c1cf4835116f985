"""Which programs a form needs, and what their timings mean."""
