"""Fits in process pools, Dask workers and threads, and many fits in one process."""

import gc
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from distributed import Client, Nanny, Scheduler, SpecCluster

from pystanbook import SamplingWarning
from pystanbook.toolchain import cache
from tests import helpers as h
from tests.helpers import COIN_DATA

pytestmark = pytest.mark.stan


def count_running_chains():
    with suppress(psutil.Error):
        processes = psutil.Process().children(recursive=True)
        return sum("method=sample" in process.cmdline() for process in processes)


def test_process_pool_gives_same_draws(coin_model):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(coin_model.sampling, COIN_DATA, seed=seed) for seed in range(4)]
    for seed, future in enumerate(futures):
        h.assert_same_draws(future.result(), coin_model.sampling(COIN_DATA, seed=seed))


def test_dask_workers_with_separate_caches_each_build_once(coin_model, tmp_path):
    local_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {}
    for name in ("first", "second"):
        env = {"PYSTANBOOK_CACHE": h.create_cache_with_shared_tools(tmp_path / name)}
        workers[name] = {"cls": Nanny, "options": local_options | {"nthreads": 2, "env": env}}
    scheduler = {"cls": Scheduler, "options": local_options | {"dashboard": False}}
    with SpecCluster(workers, scheduler) as cluster, Client(cluster) as client:
        futures = [
            client.submit(coin_model.sampling, COIN_DATA, seed=seed, workers=[name])
            for seed, name in enumerate([*workers] * 3)
        ]
        fits = client.gather(futures)
    for seed, fit in enumerate(fits):
        h.assert_same_draws(fit, coin_model.sampling(COIN_DATA, seed=seed))
    assert [len(os.listdir(tmp_path / name / "programs")) for name in workers] == [1, 1]


def test_five_hundred_fits_leak_no_resources(coin_model, isolated_scratch):
    current_process = psutil.Process()
    # The first fit that fails the convergence prefilter imports ArviZ.
    h.call_ignoring_warnings(coin_model.sampling, COIN_DATA, iter=60)

    def measure_resources_after(fit_count):
        for seed in range(fit_count):
            h.call_ignoring_warnings(
                coin_model.sampling, COIN_DATA, chains=1, warmup=100, iter=1100, seed=seed
            )
        gc.collect()
        scratch_count = len(os.listdir(cache.get_cache_directory("scratch")))
        processes = [
            current_process,
            *current_process.children(recursive=True),
        ]  # the worker is one of them
        descriptor_count = sum(process.num_fds() for process in processes)
        thread_count = sum(process.num_threads() for process in processes)
        memory = sum(process.memory_info().rss for process in processes)
        return memory, (descriptor_count, thread_count, len(processes), scratch_count)

    memory, counts = measure_resources_after(30)
    later_memory, later_counts = measure_resources_after(500)
    assert all(after <= before for before, after in zip(counts, later_counts, strict=True))
    assert later_memory - memory < 500 * 64_000 / 4  # a fit's draws take 64 kB


def test_threaded_fits_emit_every_warning_and_preserve_filters(coin_model):
    def fit_short_chains(seed):
        return coin_model.sampling(COIN_DATA, iter=60, seed=seed)

    with pytest.warns(SamplingWarning) as caught:
        before = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fit_short_chains, range(16)))
        assert warnings.filters == before
    assert sum("Bulk ESS" in str(warning.message) for warning in caught) == 16


def test_fork_during_threaded_fit_does_not_deadlock(coin_model):
    code = (
        "import os, signal, threading, time, warnings, pystanbook as ps\n"
        "warnings.simplefilter('ignore')\n"
        "path = ps.model_path('beta_binomial')\n"
        "def fit(seed):\n"
        f"    return ps.stan(path, data={COIN_DATA}, iter=200, seed=seed)\n"
        "stop = threading.Event()\n"
        "def fit_repeatedly():\n"
        "    while not stop.is_set(): fit(0).summary()\n"
        "thread = threading.Thread(target=fit_repeatedly); thread.start()\n"
        "children = []\n"
        "for seed in range(16):\n"
        "    time.sleep(0.15)\n"
        "    if not (child := os.fork()):\n"
        "        signal.alarm(100); os._exit(len(fit(seed).summary()))\n"
        "    children.append(child)\n"
        "print({os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children})\n"
        "stop.set(); thread.join(); print(os.environ.get('STAN_NUM_THREADS'))"
    )
    assert h.run_python(code) == "{2}\nNone\n"


@pytest.mark.filterwarnings("ignore::pystanbook.SamplingWarning")
def test_threaded_fits_run_concurrently(failure_modes_model):
    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(failure_modes_model.sampling, h.SLOW, chains=1, iter=10) for _ in range(2)
        ]
        h.wait_until(lambda: count_running_chains() == 2)
    assert [len(future.result()["x"]) for future in futures] == [5, 5]


def test_killed_idle_worker_is_replaced(coin_model):
    first = coin_model.sampling(COIN_DATA, seed=1)
    workers = [
        child for child in psutil.Process().children() if "worker.server" in str(child.cmdline())
    ]
    assert workers
    for worker in workers:
        worker.kill()
    h.wait_until(
        lambda: all(
            worker.status() == psutil.STATUS_ZOMBIE and worker.num_threads() == 1
            for worker in workers
        )
    )
    h.assert_same_draws(coin_model.sampling(COIN_DATA, seed=1), first)


@pytest.mark.filterwarnings("ignore::pystanbook.SamplingWarning")
@pytest.mark.parametrize("cores", [1, 2])
def test_cores_limits_concurrent_chains(failure_modes_model, cores):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(failure_modes_model.sampling, h.SLOW, iter=2, cores=cores, seed=1)
        counts = set()
        while not future.done():
            counts.add(count_running_chains() or 0)
    assert max(counts) == cores and future.result().draws.shape == (4, 1)
