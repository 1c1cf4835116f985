"""One module for each command, found by its name (`import_.py` is `import`).

A module's docstring is its help. It defines `configure(parser)`, and `execute(args)`, which
returns the exit status.
"""
