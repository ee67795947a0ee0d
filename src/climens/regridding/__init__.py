"""Target grids, weights and map files."""
