"""Climate indices and dynamic Bayesian networks."""
