"""A static site of runs: `site.build` works out its data, and the scripts in assets/ draw the pages."""
