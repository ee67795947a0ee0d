"""Methods that combine an ensemble into a projection, and the perfect-model experiment."""
