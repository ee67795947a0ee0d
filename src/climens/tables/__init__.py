"""Index series in text files and in NetCDF."""
