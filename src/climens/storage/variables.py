"""Old spellings of the names in `cf.variables`."""

from importlib import import_module

_moved = import_module("climens.cf.variables")
Variable, data_variables, describe = _moved.Variable, _moved.data_variables, _moved.describe
