"""Which instructions exist, and how each ISA spells things."""
