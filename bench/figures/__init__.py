"""Figures in three steps: `plan` lists experiments, `measuring` times them, and `infer` reads them."""
