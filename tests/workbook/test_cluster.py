"""Jobs on a real dask cluster of two worker processes, on loopback."""

import os
from dataclasses import replace

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

from weightbook import lineages, nca, plasticity
from weightbook.common.errors import WeightbookError
from weightbook.lineages import text
from weightbook.memory import baselines, streams
from weightbook.workbook import cluster, jobs, notebook

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


@pytest.fixture(scope="module")
def two_workers():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as local:
        yield local


def start(out, **settings):
    return notebook.start("x", {"OUT": str(out), "DEVICE": "cpu", **settings}, takes={"full": ""})


def test_every_study_gives_its_local_results(two_workers, tmp_path):
    snail, examples = nca.load("snail-growing"), streams.ever_new(50, 0)
    bed = lineages.Bed(16, 1, 8, 4, steps=4, rate=1e-2, scored=64)

    def everything(run):
        train = lineages.Trainer(text.python_topics(), run.cache, "cpu", run.settings.CLUSTER)
        recipe = lineages.founder(bed, "aleph", 0)
        return [
            run.jobs(nca.grow, [{"weights": snail, "seeds": [s, 9]} for s in (0, 1)], "", workers=1),
            run.jobs(
                plasticity.trial, [{"config": plasticity.TOXIC, "seed": s, "ticks": 320} for s in (0, 1)], ""
            ),
            [vars(each) for each in train([recipe, replace(recipe, seed=1)])],
            run.job(
                lambda budget: np.frombuffer(baselines.capped_counts(examples, budget), "u1"), budget=900
            ),
        ]

    local = everything(start(tmp_path / "local"))
    np.testing.assert_equal(everything(start(tmp_path / "far", CLUSTER=two_workers.scheduler_address)), local)


def test_both_workers_work_and_nothing_runs_here(two_workers, tmp_path):
    def who(n):
        import time

        import numba

        time.sleep(0.2)
        return os.getpid(), numba.get_num_threads()

    run = start(tmp_path, CLUSTER=two_workers.scheduler_address)
    with Client(two_workers, set_as_default=False) as client:
        workers = {(pid, 1) for pid in client.run(os.getpid).values()}
    assert set(run.jobs(who, [{"n": n} for n in range(8)], "")) == workers
    assert run.job(who, n=-1) in workers
    assert joblib.parallel.get_active_backend()[0].__class__.__name__ == "LokyBackend"


def test_a_jobs_error_comes_back_and_other_versions_are_refused(two_workers, tmp_path, monkeypatch):
    run = start(tmp_path, CLUSTER=two_workers.scheduler_address)
    with pytest.raises(WeightbookError, match="ticks=1 must be"):
        run.job(plasticity.trial, config=plasticity.REDUCED, seed=0, ticks=1)
    other = jobs.versions() | {"numba": "0.1"}
    monkeypatch.setattr(jobs, "versions", lambda: other)
    with pytest.raises(WeightbookError, match="another version of numba"):
        run.job(lambda: 1)
    assert not run.cache.exists()


def test_a_lone_worker_does_the_work_and_its_death_is_an_error(tmp_path):
    with LocalCluster(
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"allowed_failures": 0}, **LOOPBACK
    ) as one:
        run = start(tmp_path, CLUSTER=one.scheduler_address)
        assert run.job(lambda: os.getpid()) != os.getpid()
        with pytest.raises(WeightbookError, match="killed every worker"):
            run.job(lambda: os._exit(1))


def test_a_cluster_that_cannot_serve_stops_the_notebook_at_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 1)
    for workers, message in (0, "has no workers"), (1, "--nthreads 1"):
        with LocalCluster(n_workers=workers, threads_per_worker=2, **LOOPBACK) as local:
            address = local.scheduler_address
            with pytest.raises(WeightbookError, match=message):
                start(tmp_path, CLUSTER=address)
    with pytest.raises(WeightbookError, match="No dask scheduler answers"):
        start(tmp_path, CLUSTER=address)
    with pytest.raises(WeightbookError, match="not both"):
        start(tmp_path, CLUSTER=address, DEVICE="cuda")
