"""What attributes mean: axes, grids, calendars, units and quantities."""
