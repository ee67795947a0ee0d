"""Threads, the memory budget, and one map over blocks that runs on threads or on Dask."""
