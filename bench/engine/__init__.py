"""Programs in, timings out. It knows no forms."""
