"""What must be settled before the NetCDF and HDF5 libraries are loaded."""

import ctypes
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path


def load_netcdf() -> None:
    """Load netCDF4, before h5py if we can."""
    # Many cluster file systems have no locks, and outputs appear by rename, so none is needed.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    # conda's netCDF-C 4.9.3 calls getfattr, from the same environment, for each file that it opens.
    # cron's PATH does not lead there, and the shell would complain each time.
    tools = Path(sys.prefix, "bin")
    if (tools / "getfattr").exists():
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(tools)])
    if "h5py" in sys.modules and "netCDF4" not in sys.modules:
        _keep_copies_apart()
    import_module("netCDF4")


def _keep_copies_apart() -> None:
    """Give netCDF4 its own HDF5, where h5py has loaded a part of another under the same name.

    The wheels of h5py 3.15 and netCDF4 1.7.4 do so, and no NetCDF-4 file could then be opened.
    """
    theirs = {path.name for path in _bundled("h5py")}
    for path in _bundled("netCDF4"):
        if path.name in theirs:
            for needed in ("libaec*", "libsz*", "libhdf5-*"):  # it cannot find them itself
                for library in path.parent.glob(needed):
                    ctypes.CDLL(str(library))
            ctypes.CDLL(str(path), os.RTLD_GLOBAL)


def _bundled(package: str) -> list[Path]:
    """The high-level HDF5 library that came in a package's Linux wheel."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return []
    return list(Path(spec.origin).parents[1].glob(f"{package.lower()}.libs/libhdf5_hl*"))
