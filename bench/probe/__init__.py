"""Finds the structure of a core: the sizes of its buffers and caches, and its penalties."""
