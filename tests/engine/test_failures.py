"""Interrupts, kills and full disks, with real processes and signals."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from pystanbook import ProgramError, ToolchainError, model_path, stan, stanc
from pystanbook.toolchain import cache
from pystanbook.toolchain.discovery import ensure_toolchain
from tests import helpers as h
from tests.helpers import COIN_DATA, PROGRAMS_DIRECTORY, start_python, wait_until

pytestmark = pytest.mark.stan
FAULTY_PROGRAM = str(PROGRAMS_DIRECTORY / "failure_modes.stan")
NORMAL_PROGRAM = str(PROGRAMS_DIRECTORY / "normal_mean.stan")
FIT_COIN = f"ps.stan(ps.model_path('beta_binomial'), data={COIN_DATA}, seed=1)"
FIT_SLOW_MODEL = f"ps.stan({FAULTY_PROGRAM!r}, data={h.SLOW}, iter=1e6, cores=2)"


def start_interruptible_python(call):
    """Start a process that evaluates `call`, reports an interrupt, then executes its stdin."""
    code = (
        "import signal, sys, pystanbook as ps\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"try: {call}\n"
        "except KeyboardInterrupt: print('interrupted', flush=True)\n"
        "exec(sys.stdin.read())"
    )
    return start_python(code, stdin=subprocess.PIPE, start_new_session=True)


def wait_for_descendants(process, name, count=1, argument=""):
    """Return all descendants, once `count` of them run the program `name` with `argument`."""

    def find_descendants():
        with suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
            matches = [
                child
                for child in children
                if child.name().startswith(name) and argument in str(child.cmdline())
            ]
            return len(matches) >= count and children

    return wait_until(find_descendants)


def wait_for_exit(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return wait_until(lambda: not any(map(is_alive, processes)), timeout=2)


def list_scratch_entries():
    return list(cache.get_cache_directory("scratch").iterdir())


@pytest.fixture
def unresponsive_proxy(tmp_path, monkeypatch):
    """Use an empty cache, and a local socket that never responds as the HTTPS proxy."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY", "CMDSTAN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PYSTANBOOK_CACHE", str(tmp_path / "cache"))
        yield server


@pytest.mark.parametrize(
    ("send_signal", "metric"),
    [(os.kill, "diag_e"), (os.killpg, "auto")],
    ids=["notebook", "terminal"],
)
def test_interrupt_during_sampling_kills_chains_and_next_fit_works(
    failure_modes_model, coin_model, send_signal, metric, isolated_scratch
):
    call = FIT_SLOW_MODEL.replace("cores=2", f"cores=2, control={{'metric': {metric!r}}}")
    process = start_interruptible_python(call)
    children = wait_for_descendants(process, "model", 2, "sample")
    send_signal(process.pid, signal.SIGINT)
    assert wait_for_exit(children) and process.stdout.readline() == "interrupted\n"
    assert not psutil.Process(process.pid).children() and not list_scratch_entries()
    assert process.communicate(f"print(len({FIT_COIN}['pi']))")[0] == "4000\n"


def test_interrupt_during_build_kills_compiler_and_next_fit_works(isolated_cache):
    process = start_interruptible_python(FIT_COIN)
    children = wait_for_descendants(process, "clang", argument="model.hpp")
    process.send_signal(signal.SIGINT)
    assert wait_for_exit(children) and process.stdout.readline() == "interrupted\n"
    assert not list_scratch_entries() and not h.list_cache_entries("programs")
    stdout, errors = process.communicate(f"print(len({FIT_COIN}['pi']))")
    assert stdout == "4000\n", errors


def test_interrupt_during_build_lets_background_import_finish(isolated_cache):
    code = (
        "import os, signal, sys, time, pystanbook as ps\n"
        "from pystanbook._util.concurrency import WARNING_FILTERS_LOCK\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def interrupt_import(event, details, once=[signal.SIGINT]):\n"
        "    if once and event == 'import' and details[0] == 'arviz_stats.base':\n"
        "        os.kill(os.getpid(), once.pop()), time.sleep(0.2)\n"
        "sys.addaudithook(interrupt_import)\n"
        f"try: {FIT_COIN}\n"
        "except KeyboardInterrupt:\n"
        "    with WARNING_FILTERS_LOCK: print('arviz_stats.base' in sys.modules)"
    )
    assert h.run_python(code) == "True\n"


def test_interrupt_during_install_leaves_no_files(unresponsive_proxy):
    unresponsive_proxy.listen()
    unresponsive_proxy.settimeout(60)
    process = start_interruptible_python(FIT_COIN)
    with unresponsive_proxy.accept()[0]:
        children = wait_for_descendants(process, "")
        process.send_signal(signal.SIGINT)
        assert wait_for_exit(children) and process.communicate("")[0] == "interrupted\n"
    assert not list_scratch_entries() and not h.list_cache_entries("tools")


def test_install_without_network_reports_requirements(unresponsive_proxy):
    with pytest.raises(ToolchainError, match=r"(?s)network connection.*set CMDSTAN"):
        stan(model_path("beta_binomial"), data=COIN_DATA)
    assert not h.list_cache_entries("tools")


def test_chains_exit_when_python_is_killed(failure_modes_model, coin_model, isolated_scratch):
    process = start_interruptible_python(FIT_SLOW_MODEL)
    children = wait_for_descendants(process, "model", 2, "sample")
    process.kill()
    process.communicate()
    assert wait_for_exit(children) and list_scratch_entries()
    coin_model.sampling(COIN_DATA, seed=1)
    assert not list_scratch_entries()


def test_killed_build_is_not_cached(isolated_cache):
    process = start_interruptible_python(FIT_COIN)
    children = wait_for_descendants(process, "clang", argument="model.hpp")
    process.kill()
    process.communicate()
    assert wait_for_exit(children) and not h.list_cache_entries("programs")
    h.assert_mean(stan(model_path("beta_binomial"), data=COIN_DATA, seed=1), "pi", 11 / 14)
    assert not list_scratch_entries()


def test_killed_chain_is_dropped_with_warning(failure_modes_model):
    call = f"ps.stan({FAULTY_PROGRAM!r}, data={h.WELL_BEHAVED_DATA}, iter=2e5, thin=50)"
    process = start_python(f"import pystanbook as ps; print({call}.draws.chain_ids)")
    children = wait_for_descendants(process, "model", argument="id=1")
    chains = [child for child in children if child.name() == "model"]
    next(chain for chain in chains if "id=1" in chain.cmdline()).kill()
    stdout, stderr = process.communicate()
    assert stdout == "(2, 3, 4)\n" and "Chain 1 failed" in stderr and "Killed" in stderr, stderr


def test_unwritable_output_raises_sampling_error(coin_model, isolated_scratch):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    process = start_python(f"import resource, pystanbook as ps; {limit}; {FIT_COIN}")
    error_line = process.communicate()[1].splitlines()[-1]
    assert "SamplingError" in error_line
    assert "size limit" in error_line or "disk" in error_line
    assert not list_scratch_entries()


def test_program_error_is_reported_without_network(request):
    compiler = ensure_toolchain().cmdstan
    request.getfixturevalue("unresponsive_proxy")
    request.getfixturevalue("monkeypatch").setenv("CMDSTAN", str(compiler))
    with pytest.raises(ProgramError, match=r'(?s)"rat" not in scope.*can be rewritten.*network'):
        stanc(model_code="data { real rate; } model { 1 ~ poisson_log(rat); }")


def test_print_output_is_streamed_during_sampling(failure_modes_model):
    call = FIT_SLOW_MODEL.replace(str(h.SLOW), str(h.PRINT_DATA))
    process = start_interruptible_python(call.replace("iter=1e6", "iter=1e8, thin=1e6, chains=1"))
    assert process.stdout.readline().startswith("x is ") and wait_for_descendants(process, "model")
    process.send_signal(signal.SIGINT)
    assert process.communicate("")[0].endswith("interrupted\n")


def test_progress_bar_updates_during_sampling(failure_modes_model):
    call = FIT_SLOW_MODEL.replace("cores=2", "chains=1, refresh=1")
    process = start_interruptible_python(f"sys.modules['ipykernel'] = sys; {call}")
    counts = set()
    while len(counts) < 3:
        counts.update(re.findall(r"(\d+)/1000000", process.stderr.readline()))
    process.send_signal(signal.SIGINT)
    assert process.communicate("")[0] == "interrupted\n"


@pytest.mark.parametrize(
    "close_stdout",
    ["os.dup2(os.pipe()[1], 1); os.close(3)", "sys.stdout.close()", "sys.stdout = None"],
)
def test_fit_is_returned_when_stdout_is_closed(failure_modes_model, close_stdout):
    call = f"ps.stan({FAULTY_PROGRAM!r}, data={h.PRINT_DATA}, seed=1)"
    code = (
        f"import os, sys; {close_stdout}\n"
        f"import pystanbook as ps; sys.stderr.write(str(len({call}['x'])))"
    )
    assert start_python(code).communicate()[1].startswith("4000")


def test_signal_handler_exception_propagates(failure_modes_model, isolated_scratch):
    def raise_timeout(*_):
        raise TimeoutError("my alarm")

    previous = signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(1)
    try:
        with pytest.raises(TimeoutError, match="my alarm"):
            failure_modes_model.sampling(h.SLOW, iter=1e6)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert not list_scratch_entries()


def test_uncreatable_cache_directory_reports_cause(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PYSTANBOOK_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(ToolchainError, match=r"Not a directory\. Set PYSTANBOOK_CACHE"):
        stan(model_path("beta_binomial"), data=COIN_DATA)


@pytest.mark.parametrize(
    ("options", "expected_pattern"),
    [
        ("noexec", "mounted noexec"),
        ("ro", "Read-only file system. Set"),
        ("size=4k", "(?i)free some|disk full"),
    ],
)
def test_unusable_cache_filesystem_reports_cause(
    isolated_cache, tmp_path, options, expected_pattern
):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount_command = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount -t tmpfs -o {options},mode=700 none "$0" && "$@"',
        disk,
    ]
    if not shutil.which("unshare") or subprocess.run([*mount_command, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    result = subprocess.run(
        [*mount_command, sys.executable, "-c", f"import pystanbook as ps; {FIT_COIN}"],
        env=os.environ
        | {
            "PYSTANBOOK_CACHE": str(disk / "cache"),
            "PYSTANBOOK_TOOLS": str(ensure_toolchain().cmdstan.parents[2]),
        },
        capture_output=True,
        text=True,
    )
    assert re.search("ToolchainError: .*", result.stderr) and re.search(
        expected_pattern, result.stderr
    ), result.stderr


FIT_WIDE_MODEL_PREFIX = f"ps.stan({NORMAL_PROGRAM!r}, data=dict(N=20_000, y=[0] * 20_000), chains=2"


def test_interrupt_during_csv_parsing_stops_reader_threads(normal_model, isolated_scratch):
    code = (
        "import os, signal, pystanbook as ps\n"
        "from pystanbook.engine.cmdstan import csv_parser\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "parse_rows, blocks = csv_parser._parse_rows, []\n"
        "def parse_and_count(rows):\n"
        "    blocks.append(len(rows))\n"
        "    if len(blocks) == 3: os.kill(os.getpid(), signal.SIGINT)\n"
        "    return parse_rows(rows)\n"
        "csv_parser._parse_rows = parse_and_count\n"
        f"try: {FIT_WIDE_MODEL_PREFIX}, iter=300, warmup=0, algorithm='Fixed_param')\n"
        "except KeyboardInterrupt: print(sum(blocks))"
    )
    assert 0 < int(h.run_python(code)) < 200 and not list_scratch_entries()


def test_interrupt_during_save_propagates(tmp_path):
    code = (
        "import os, signal, threading, pystanbook as ps\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"fit = ps.load_fit({str(h.DATA_DIRECTORY / 'format-1.nc')!r})\n"
        "for attempt in range(30):\n"
        "    try:\n"
        "        threading.Timer(0.002 * attempt, os.kill, (os.getpid(), signal.SIGINT)).start()\n"
        f"        for _ in range(100): fit.save({str(tmp_path / 'fit.nc')!r})\n"
        "        print('swallowed')\n"
        "    except KeyboardInterrupt: pass"
    )
    assert h.run_python(code) == "" and set(os.listdir(tmp_path)) <= {"fit.nc"}


def test_draws_exceeding_memory_limit_are_rejected_before_sampling(normal_model):
    limit = "resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)"
    stderr = start_python(
        f"import resource, pystanbook as ps; {limit}; {FIT_WIDE_MODEL_PREFIX}, iter=20_000)"
    ).communicate()[1]
    assert re.search(r"SettingsError: 20,000 draws would take 3.20 GB .* ulimit -v", stderr), stderr


def test_memory_does_not_grow_with_print_output(failure_modes_model):
    code = (
        "import re, sys, psutil, pystanbook as ps\n"
        f"model = ps.stan_model({FAULTY_PROGRAM!r})\n"
        "def measure_peak_memory(iter):\n"
        f"    model.sampling({h.LARGE_PRINT_DATA}, chains=1, iter=iter, seed=1)\n"
        "    processes = [psutil.Process(), *psutil.Process().children()]\n"
        "    texts = [open(f'/proc/{process.pid}/status').read() for process in processes]\n"
        "    return sum(int(re.search(r'VmHWM:\\s*(\\d+)', text)[1]) for text in texts)\n"
        "baseline = measure_peak_memory(40)\n"
        "print(measure_peak_memory(800) - baseline)"
    )
    assert int(h.run_python(code).split()[-1]) < 25_000  # kB, for about 100 MB of prints
