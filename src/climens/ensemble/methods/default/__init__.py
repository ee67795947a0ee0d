"""The default method: a constrained forced change, with the NNGP on what remains."""
