"""Stored arrays and their attributes, read in boxes and written in chunks."""

from climens.storage.libraries import load_netcdf

load_netcdf()
