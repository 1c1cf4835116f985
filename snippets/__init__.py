"""Turns a form into experiments, assembly text and bytes. Runs none of them."""
