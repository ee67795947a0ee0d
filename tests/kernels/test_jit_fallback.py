"""Kernels still work when numba's private names change."""

import importlib
import sys

from numba.core import caching, serialize

SOURCE = "from climens.kernels.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"


def first_and_second_start(folder, monkeypatch):
    """How often a new kernel is found in the cache, in two starts."""
    (folder / "doubling.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(folder / "cache"))
    hits = []
    for _ in range(2):
        twice = importlib.import_module("doubling").twice
        assert twice(21) == 42
        hits.append(sum(twice.stats.cache_hits.values()))
        del sys.modules["doubling"]
    return hits


def test_the_second_start_loads_the_kernel(tmp_path, monkeypatch):
    assert first_and_second_start(tmp_path, monkeypatch) == [0, 1]
    assert not list(tmp_path.rglob("*.nbi"))


def test_numbas_own_cache_takes_over(tmp_path, monkeypatch):
    monkeypatch.delattr(caching, "FunctionCache")
    assert first_and_second_start(tmp_path, monkeypatch) == [0, 1]
    assert list(tmp_path.rglob("*.nbi"))


def test_no_cache_is_better_than_no_result(tmp_path, monkeypatch):
    monkeypatch.delattr(serialize, "dumps")
    assert first_and_second_start(tmp_path, monkeypatch) == [0, 0]
