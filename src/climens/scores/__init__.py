"""Metrics, as sums that merge across blocks."""
