"""Comparisons, histories, regressions and predictions. Nothing here prints."""
