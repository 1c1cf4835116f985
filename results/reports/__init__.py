"""Text for terminals and Markdown."""
