"""Figures of the files that climens writes."""
