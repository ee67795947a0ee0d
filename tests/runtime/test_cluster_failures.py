"""A Dask cluster that differs, dies or is late gives a clear error, or is waited for."""

import asyncio
import threading
import time
from pathlib import Path

import dask
import pytest
from distributed import LocalCluster

from climens import ClimensError, InputError
from climens.runtime import cluster
from climens.runtime.job import Job


@pytest.fixture
def local(monkeypatch):
    """A scheduler and a worker in this process, on loopback."""
    for name in ("CONNECT_SECONDS", "LOST_WORKER_SECONDS"):
        monkeypatch.setattr(cluster, name, 1)
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.1)
    where = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as found,
    ):
        yield found


def other_on_workers(monkeypatch):
    def version():
        return "ours" if threading.current_thread() is threading.main_thread() else "theirs"

    monkeypatch.setattr(cluster, "installed_version", version)


def test_another_version_is_refused_at_the_start_and_later(local, monkeypatch):
    with Job({"scheduler": local.scheduler_address}) as job:
        assert list(job.map(abs, [-1])) == [1]
        other_on_workers(monkeypatch)
        with pytest.raises(InputError, match=r"joined late\) has climens theirs; expected ours"):
            list(job.map(abs, [-1]))
    named = pytest.raises(InputError, match=r"127.0.0.1:\d+\) has climens theirs")
    with Job({"scheduler": local.scheduler_address}) as job, named:
        list(job.map(abs, [-1]))


def test_a_tasks_own_failure_is_not_blamed_on_the_connection(local):
    with Job({"scheduler": local.scheduler_address}) as job, pytest.raises(FileNotFoundError):
        list(job.map(Path.read_text, [Path("absent")]))


@pytest.mark.parametrize(
    ("lost", "said"), [("workers", "lost all its workers"), ("scheduler", "connection .* was lost")]
)
def test_a_loss_midway(local, lost, said):
    with Job({"scheduler": local.scheduler_address}) as job:
        results = job.map(time.sleep, [0.01] * 20)
        next(results)
        local.sync(local.workers[0].close if lost == "workers" else local.scheduler.close)
        with pytest.raises(ClimensError, match=said):
            list(results)


def test_a_worker_lost_between_the_end_of_a_task_and_its_delivery(local, monkeypatch):
    async def close_instead(*_, **__):
        await local.workers[0].close()
        return {"status": "error", "keys": [task.key]}

    with cluster.Cluster(local.scheduler_address) as connection:
        task = connection.submitter(abs)(-1)
        monkeypatch.setitem(local.scheduler.handlers, "gather", close_instead)
        with pytest.raises(ClimensError, match="lost all its workers"):
            connection.result(task)


def test_a_large_task_is_sent_in_silence(local, recwarn):
    with Job({"scheduler": local.scheduler_address}) as job:
        assert list(job.map(len, [bytes(12_000_000)])) == [12_000_000]
    assert not [one for one in recwarn if "large graph" in str(one.message)]


def test_a_delivery_may_be_slow(local, monkeypatch):
    async def slowly(keys, **_):
        await asyncio.sleep(4 * cluster._POLL_SECONDS)
        return await local.scheduler.gather(keys)

    monkeypatch.setitem(local.scheduler.handlers, "gather", slowly)
    with Job({"scheduler": local.scheduler_address}) as job:
        assert list(job.map(abs, [-1])) == [1]


def test_a_scheduler_file_is_waited_for(local, tmp_path):
    file = tmp_path / "dask.json"
    with Job({"scheduler": str(file)}) as job:
        with pytest.raises(ClimensError, match="no such scheduler file appeared in 1 s"):
            list(job.map(abs, [-1]))
        content = f'{{"address": "{local.scheduler_address}"}}'
        threading.Timer(0.2, file.write_text, [content]).start()
        assert list(job.map(abs, [-1])) == [1]
