"""The map over blocks, thread counts, the memory budget and scratch space."""

import os
import socket
import subprocess
import sys
import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from climens import InputError, UsageError
from climens.runtime import options
from climens.runtime.job import Job, spans
from climens.runtime.options import cgroup_quotas, deflate_level, memory_bytes, thread_count
from climens.runtime.workspace import private_directory


@pytest.fixture
def large_node(monkeypatch):
    """128 cores, no batch job and no quota."""
    for name in options._ALLOCATIONS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(128)), raising=False)
    monkeypatch.setattr(options, "cgroup_quotas", list)
    return monkeypatch


def test_thread_counts(large_node):
    assert [thread_count(None), thread_count(16), thread_count(999)] == [4, 16, 128]
    large_node.setenv("SLURM_CPUS_PER_TASK", "24")
    assert [thread_count(None), thread_count(3)] == [24, 3]
    large_node.setattr(options, "cgroup_quotas", lambda: [8, 2])
    assert [thread_count(None), thread_count(64)] == [2, 2]
    with pytest.raises(UsageError):
        thread_count(0)


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, [2]),
        ("0::/outside/the/container", {"cpu.max": "50000 100000"}, [1]),
        (
            "5:memory:/j\n4:cpu,cpuacct:/j\n1:name=systemd:/j",
            {
                "cpu,cpuacct/j/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/j/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            [3],
        ),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, quotas):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_quotas(tmp_path) == quotas
    assert cgroup_quotas(tmp_path / "no-proc") == []


def test_sizes_and_compression():
    sizes = [memory_bytes(text) for text in ("2GB", "500m", "1.5 GiB", 1000)]
    assert sizes == [2 * 10**9, 5 * 10**8, 3 * 2**29, 1000]
    assert [deflate_level(text) for text in (None, "zip", "zip_9")] == [0, 1, 9]
    for wrong in ({"memory": "lots"}, {"memory": "-1GB"}, {"memory": "1MB"}):
        with pytest.raises(UsageError, match="--memory"):
            Job(wrong)


class Gauge:
    """A task that notes how many of its kind run at once, and with how many BLAS threads."""

    def __init__(self):
        self.lock, self.now, self.most, self.started = threading.Lock(), 0, 0, 0

    def __call__(self, block):
        with self.lock:
            self.now, self.started = self.now + 1, self.started + 1
            self.most = max(self.most, self.now)
        time.sleep(0.003 * (block % 3))
        with self.lock:
            self.now -= 1
        return 1 / (block - 100)


def test_map_keeps_order_within_the_allowed_cores(large_node):
    large_node.setattr(options, "cgroup_quotas", lambda: [2])
    with Job({"threads": 64}) as job:
        assert list(job.map(task := Gauge(), range(30))) == [1 / (k - 100) for k in range(30)]
        assert task.most <= 2
        assert list(job.map(task, [])) == []


def test_blas_is_serial_between_tasks_and_given_back():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        with Job({"threads": 2}) as job:
            assert counts() == {1}
            assert list(job.map(lambda _: counts(), [0])) == [{1}]
        assert counts() == {2}


def test_map_runs_no_more_tasks_than_fit(large_node):
    with Job({"threads": 8, "memory": "1GB"}) as job:
        list(job.map(task := Gauge(), range(20), task_bytes=job.memory // 3))
        assert task.most <= 2
        with pytest.raises(InputError, match=r"pass --memory 1\.\dGB or more"):
            list(job.map(task, range(2), task_bytes=job.memory + 1))


def test_a_failing_task_stops_the_map():
    with Job({}) as job, pytest.raises(ZeroDivisionError):
        list(job.map(task := Gauge(), range(98, 1000)))
    assert task.started < 50 and task.now == 0


def test_spans_cover_a_range():
    assert spans(7, 3) == [slice(0, 3), slice(3, 6), slice(6, 7)]
    assert spans(0, 3) == [] and len(spans(2, 0)) == 2


def test_leftovers_of_ended_processes_are_cleared(tmp_path):
    ended = subprocess.Popen([sys.executable, "-S", "-c", ""])
    ended.wait()
    here = socket.gethostname()
    dead, *others = (
        tmp_path / f".climens-{host}-{process}-abc"
        for host, process in ((here, ended.pid), (here, os.getpid()), ("another", ended.pid))
    )
    for leftover in (dead, *others):
        leftover.mkdir()
        (leftover / "out.part").touch()
    with private_directory(tmp_path) as mine:
        assert mine.is_dir()
    assert set(tmp_path.iterdir()) == set(others)
