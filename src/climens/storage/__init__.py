"""Stored arrays and their attributes, read in boxes and written in chunks."""

import os
import sys

# Many cluster file systems have no locks, and outputs appear by rename, so none is needed.
# HDF5 reads this when it is loaded.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")

# conda's netCDF-C 4.9.3 calls getfattr, from the same environment, for each file that it opens.
# cron's PATH does not lead there, and the shell would complain each time.
_TOOLS = os.path.join(sys.prefix, "bin")
if os.path.exists(os.path.join(_TOOLS, "getfattr")):
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), _TOOLS])
