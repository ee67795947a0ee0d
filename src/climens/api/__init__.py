"""The commands as Python functions, which take and return xarray objects."""
