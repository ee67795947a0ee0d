"""Climate indices from gridded fields."""
