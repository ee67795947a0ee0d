"""Gaussian process regression on whole fields, from inner products between steps."""
