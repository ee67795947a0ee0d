"""Reading and writing CF NetCDF. The only code that opens data files."""

import os

# Many cluster file systems have no locks, and outputs appear by rename, so none is needed.
# HDF5 reads this when it is loaded.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
