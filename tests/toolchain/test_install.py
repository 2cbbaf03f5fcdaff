"""Installing and sharing the managed tools, and using the user's CmdStan instead."""

import http.server
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from pystanbook import ToolchainError, model_path, stan, stanc
from pystanbook.cli import main
from pystanbook.toolchain import cache, cache_eviction, conda_packages
from pystanbook.toolchain.discovery import ensure_toolchain
from tests import helpers
from tests.helpers import COIN_DATA

pytestmark = pytest.mark.stan


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYSTANBOOK_CACHE", str(tmp_path / "cache"))
    for name in ("CMDSTAN", "PYSTANBOOK_TOOLS"):
        monkeypatch.delenv(name, raising=False)


def test_concurrent_processes_install_once_and_build_once(tmp_path, monkeypatch):
    home = tmp_path / "Ann O'Neil"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(tmp_path))  # so no compiler or make of the machine's is found
    for name in ("PYSTANBOOK_CACHE", "XDG_CACHE_HOME", "CMDSTAN", "PYSTANBOOK_TOOLS"):
        monkeypatch.delenv(name, raising=False)
    code = (
        "import sys, pystanbook as ps\n"
        "sys.modules['ipykernel'] = sys  # as in a notebook, where builds are announced\n"
        f"fit = ps.stan(ps.model_path('beta_binomial'), data={COIN_DATA}, seed=1, refresh=0)\n"
        "row = fit.summary().loc['pi']\n"
        "print(abs(row['mean'] - 11 / 14) < 4.5 * row['se_mean'])"
    )
    processes = [helpers.start_python(code) for _ in range(8)]
    stdouts, stderrs = zip(*(process.communicate() for process in processes), strict=True)
    stderr = "".join(stderrs)
    assert stdouts == ("True\n",) * 8, stderr
    assert stderr.count("Installing CmdStan") == stderr.count("Compiling") == 1
    assert (
        cache.get_cache_root().is_relative_to(home)
        and cache.get_cache_root().stat().st_mode & 0o077 == 0
    )
    assert (
        "Stan 2.39.0's compiler" not in stderr
        and cache_eviction.compute_directory_size(cache.get_cache_root()) < 1.2e9
    )

    # Three chains are queued when the cache is cleared, and each needs the tools' libraries.
    process = helpers.start_python(code.replace("seed=1", "seed=1, iter=4e5, cores=1"))
    helpers.wait_until(
        lambda: list(cache.get_cache_directory("scratch").glob("*/sample-1-*/*.csv"))
    )
    assert main(["cache", "--clear"]) == 0 and helpers.list_cache_entries("tools")
    assert process.communicate() == ("True\n", "")

    (cache.get_cache_root() / "programs" / "notes.txt").write_text("not ours")
    assert main(["cache", "--clear"]) == 0
    assert os.listdir(cache.get_cache_root() / "programs") == [
        "notes.txt"
    ] and not helpers.list_cache_entries("tools")


def test_insufficient_disk_space_is_reported_before_download(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTANBOOK_CACHE", str(tmp_path))
    usage = shutil.disk_usage(tmp_path)._replace(free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(ToolchainError, match=r"(?s)only 100 MB.*1,700 MB.*set CMDSTAN"):
        ensure_toolchain()


def test_user_cmdstan_takes_precedence(tmp_path, monkeypatch):
    installed = ensure_toolchain().cmdstan
    (tmp_path / ".cmdstan").mkdir()
    (tmp_path / ".cmdstan" / "cmdstan-2.39.0").symlink_to(installed)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert ensure_toolchain().cmdstan.is_relative_to(tmp_path) and not ensure_toolchain().make
    monkeypatch.setenv("CMDSTAN", str(installed))
    assert ensure_toolchain().cmdstan == installed and not ensure_toolchain().make
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(ToolchainError, match="not a built CmdStan"):
        ensure_toolchain()


def test_build_uses_user_cmdstan_and_its_make_settings(isolated_cache, tmp_path, monkeypatch):
    managed_cmdstan, user_cmdstan = ensure_toolchain().cmdstan, tmp_path / "cmdstan"
    user_cmdstan.mkdir()
    for part in ("bin", "makefile", "src", "stan", "lib"):
        (user_cmdstan / part).symlink_to(managed_cmdstan / part)
    shutil.copytree(managed_cmdstan / "make", user_cmdstan / "make")
    with (user_cmdstan / "make" / "local").open("a") as local:
        local.write(f"\nCXX={managed_cmdstan.parent / 'clang++'}\nO=0\n")
        local.write("LDFLAGS+=-Wl,--defsym=user_setting=0\n")
    monkeypatch.setenv("CMDSTAN", str(user_cmdstan))
    monkeypatch.setenv("PATH", f"{managed_cmdstan.parent}{os.pathsep}{os.environ['PATH']}")
    helpers.assert_mean(stan(model_path("beta_binomial"), data=COIN_DATA, seed=1), "pi", 11 / 14)
    (entry,) = helpers.list_cache_entries("programs")
    assert b"user_setting" in (entry / "model").read_bytes()


def test_stanc_and_upgrade_install_only_stanc(empty_cache, capsys):
    assert stanc(model_code="data { real fresh; }").blocks["inputs"].keys() == {"fresh"}
    assert len(helpers.list_cache_entries("tools")) == 1
    assert main(["upgrade", str(helpers.PROGRAMS_DIRECTORY / "old_meanings.stan")]) == 0
    assert (
        "array[1] int a;" in capsys.readouterr().out
        and cache_eviction.compute_directory_size(cache.get_cache_root()) < 30e6
    )


@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() or not shutil.which("setpriv"), reason="needs root"
)
def test_unprivileged_user_builds_with_shared_tools():
    with tempfile.TemporaryDirectory() as directory:
        shared_root = Path(directory)
        shared_root.chmod(0o755)
        home = shared_root / "student"
        home.mkdir()
        os.chown(home, 65534, 65534)
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CMDSTAN", "PYSTANBOOK_CACHE", "XDG"))
        }
        env |= {"PYSTANBOOK_TOOLS": str(shared_root / "tools")}
        # Python itself may be in root's home, so the student may read, but not write, anywhere.
        student = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        student += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]

        def run_as_student(*arguments, python_options=("-m", "pystanbook")):
            command = [*student, sys.executable, *python_options, *map(str, arguments)]
            options = {"env": env | {"HOME": str(home), "TMPDIR": str(home)}, "text": True}
            return subprocess.run(command, capture_output=True, **options)

        assert "Ask its owner to run `pystanbook setup`" in run_as_student("setup").stderr
        setup_code = (
            "from pystanbook import cli, regression\n"
            "import pystanbook.regression.api\n"
            "regression.api.PROGRAM_NAMES = ['glm']  # the other two would only add time\n"
            "raise SystemExit(cli.main(['setup']))"
        )
        setup = [sys.executable, "-c", setup_code]
        subprocess.run(
            setup, env=env | {"HOME": str(shared_root / "teacher")}, umask=0o077, check=True
        )
        files = {
            path: path.stat() for path in (shared_root / "tools").glob("*/**/*") if path.exists()
        }
        assert all(status.st_mode & 0o026 == 0o004 for status in files.values())

        (home / "d.R").write_text("Y <- c(2, 8)")
        result = run_as_student(
            "run",
            helpers.PROGRAMS_DIRECTORY / "old_counts.stan",
            "--data",
            home / "d.R",
            "--seed",
            1,
        )
        assert "The sampler's checks pass" in result.stdout and "Installing" not in result.stderr, (
            result.stderr
        )
        regression_code = (
            "import pystanbook as ps\n"
            "print(ps.stan_glm('y ~ 1', {'y': [1, 4, 2, 6, 3]}, seed=1).flat_names)"
        )
        result = run_as_student(python_options=("-c", regression_code))
        assert result.stdout == "['(Intercept)', 'sigma']\n", result.stderr

        # The student built old_counts.stan, and not the regression program.
        (entry,) = (home / ".cache" / "pystanbook" / "programs").iterdir()
        assert entry.stat().st_uid == 65534 and entry.parent.stat().st_mode & 0o077 == 0
        assert run_as_student("cache", "--clear").returncode == 0 and not entry.exists()
        assert all(path.stat().st_mtime == status.st_mtime for path, status in files.items())


def test_world_writable_shared_tools_are_rejected(empty_cache, tmp_path, monkeypatch):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools").chmod(0o777)
    monkeypatch.setenv("PYSTANBOOK_TOOLS", str(tmp_path / "tools"))
    with pytest.raises(ToolchainError, match="writable by other users"):
        ensure_toolchain()


def test_mirror_is_used_and_its_password_is_not_shown(empty_cache, monkeypatch, caplog):
    requested_paths = []

    class Http404Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Http404Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(
            "PYSTANBOOK_CONDA_MIRROR", f"http://ann:secret@127.0.0.1:{server.server_port}/forge"
        )
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with pytest.raises(ToolchainError, match="from PYSTANBOOK_CONDA_MIRROR") as caught:
            ensure_toolchain()
        server.shutdown()
    assert any(path.startswith("/forge/linux-") for path in requested_paths)
    assert "secret" not in f"{caught.value}{caplog.text}"


@pytest.mark.parametrize("library", [("glibc", "2.26"), ("", "")])
def test_unsupported_libc_is_rejected_before_download(empty_cache, monkeypatch, caplog, library):
    monkeypatch.setattr(platform, "libc_ver", lambda: library)
    with pytest.raises(
        ToolchainError, match=r"glibc 2\.28 or later; this is Linux with (glibc 2|no)"
    ):
        ensure_toolchain()
    assert "Installing" not in caplog.text


@pytest.mark.parametrize(
    ("glibc", "sysroot"), [("2.28", "2.28"), ("2.31", "2.28"), ("2.39", "2.34")]
)
def test_packages_match_architecture_and_glibc(monkeypatch, glibc, sysroot):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with_dependencies, without_dependencies = conda_packages.get_toolchain_packages()
    assert (
        not with_dependencies
        and "*" not in str(without_dependencies)
        and f"sysroot_linux-64 =={sysroot} " in str(without_dependencies)
    )
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    packages = conda_packages.get_toolchain_packages()
    assert (
        f"sysroot_linux-aarch64={sysroot}" in packages.with_dependencies
        and "linux-64" not in str(packages)
    )
