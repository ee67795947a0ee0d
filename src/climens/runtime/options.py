"""The options that every command shares, and their defaults."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from climens.runtime.errors import UsageError

DEFAULT_MEMORY = "2GB"
LOGIN_NODE_THREADS = 4
_WRITE_FIELDS = ("regrid", "project", "downscale", "change", "evaluate")
_ALLOCATIONS = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",
    "PBS_NUM_PPN",
    "LSB_DJOB_NUMPROC",
    "NSLOTS",
)


class Options(TypedDict, total=False):
    """What every command takes, as docs/commands.md describes it. `history` is the command line."""

    overwrite: bool
    update: bool
    strict: bool
    compress: str | None
    chunks: str | None
    digits: int | None
    zarr_format: int | None
    attr: Mapping[str, Any] | Sequence[str] | None
    attrs: Mapping[str, Any] | str | os.PathLike[str] | None
    threads: int | None
    memory: str | int
    tmpdir: str | os.PathLike[str] | None
    scheduler: str | None
    history: str


def shared_defaults(command: str) -> dict[str, Any]:
    """The shared options that a command takes, by its function's name, with their defaults."""
    names = [name for name in Options.__annotations__ if name != "history"]
    defaults = dict.fromkeys(names) | dict.fromkeys(("overwrite", "update", "strict"), False)
    unused = [] if command in _WRITE_FIELDS else ["chunks", "digits"]
    unused += ["zarr_format", "attr", "attrs"] if command in ("inspect", "plot") else []
    kept = {name: value for name, value in defaults.items() if name not in unused}
    return kept | {"memory": DEFAULT_MEMORY}


def memory_bytes(memory: str | int) -> int:
    """Read `2GB`, `500M` or `1.5GiB`."""
    found = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", str(memory).strip().lower())
    if not found:
        raise UsageError(f"--memory is {memory!r}; expected a size such as 2GB or 500MB")
    power = " kmgt".index(found[2] or " ")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def deflate_level(compression: str | None) -> int:
    """Read `zip` or `zip_N` as CDO spells them; 0 means none."""
    if compression is None:
        return 0
    found = re.fullmatch(r"zip(?:_([1-9]))?", compression)
    if not found:
        raise UsageError(f"-z is {compression!r}; expected zip, or zip_1 to zip_9")
    return int(found[1] or 1)


def thread_count(asked: int | None) -> int:
    """Threads to use: never more than the affinity mask or the cgroup quota allow."""
    if asked is not None and asked < 1:
        raise UsageError(f"--threads is {asked}; expected 1 or more")
    allocated = (os.environ.get(name, "") for name in _ALLOCATIONS)
    wanted = asked or next((int(n) for n in allocated if n.isdigit()), LOGIN_NODE_THREADS)
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(wanted, visible or 1, *cgroup_quotas()))


def cgroup_quotas(root: Path = Path("/")) -> list[int]:
    """CPU quotas, in cores, of this process's cgroup and its ancestors (versions 1 and 2)."""
    membership = root / "proc/self/cgroup"
    quotas = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            paths = [root / "sys/fs/cgroup" / controllers / level / file for file in files]
            if all(os.access(path, os.R_OK) for path in paths):
                quota, period = " ".join(path.read_text() for path in paths).split()
                if quota.isdigit():
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas
