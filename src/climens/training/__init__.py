"""What monthly and daily methods share: members beside observations, and the seasonal cycle."""
