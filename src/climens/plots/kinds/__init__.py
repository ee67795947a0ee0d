"""The figure of each kind of file: a module named after the kind, with a function `draw`."""
