"""Stored arrays and their attributes, read in boxes and written in chunks."""

import os

# Many cluster file systems have no locks, and outputs appear by rename, so none is needed.
# HDF5 reads this when it is loaded.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
