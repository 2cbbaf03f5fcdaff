"""The cache of built programs and tools."""

import hashlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pystanbook import ToolchainError, model_path, stan, stan_model
from pystanbook.toolchain import cache, cache_eviction, conda_packages
from pystanbook.toolchain.discovery import ensure_toolchain
from tests import helpers
from tests.helpers import COIN_DATA

pytestmark = pytest.mark.stan


def test_concurrent_threads_build_once_and_damaged_entry_is_rebuilt(
    isolated_cache, caplog, monkeypatch
):
    monkeypatch.setattr("pystanbook._util.console._is_interactive", lambda: True)

    def fit_coin(y):
        return stan(model_path("beta_binomial"), data=COIN_DATA | {"Y": y}, seed=y)

    with ThreadPoolExecutor(8) as pool:
        for y, result in enumerate(pool.map(fit_coin, range(8))):
            helpers.assert_mean(result, "pi", (2 + y) / 14)
    assert caplog.text.count("Compiling") == 1
    (entry,) = helpers.list_cache_entries("programs")
    (entry / "model").write_bytes(b"")
    helpers.assert_same_draws(fit_coin(7), result)
    for subdirectory in ("programs", "scratch", "locks"):
        shutil.rmtree(isolated_cache / subdirectory)
    helpers.assert_same_draws(fit_coin(7), result)
    assert caplog.text.count("Compiling") == 3


def test_least_recently_used_program_is_evicted(isolated_cache, monkeypatch):
    monkeypatch.setattr(cache_eviction, "MAX_PROGRAM_BYTES", 25_000_000)
    old, recent = (cache.get_cache_directory("programs") / (digit * 32) for digit in "fe")
    for mtime, entry in enumerate([old, recent]):
        entry.mkdir()
        (entry / "model").write_bytes(bytes(12_000_000))
        os.utime(entry, (mtime, mtime))
    stan_model(model_path("beta_binomial"))
    assert len(helpers.list_cache_entries("programs")) == 2 and recent.exists()


def test_cache_keys_match_those_of_existing_installations():
    packages = conda_packages.PackageSpecs(["a"], ["b"])
    hashed_text = b"('parent', Packages(solved=['a'], alone=['b']))"
    assert cache.compute_key("parent", packages) == hashlib.sha256(hashed_text).hexdigest()[:32]


def test_world_writable_cache_is_rejected(isolated_cache):
    cache.get_cache_directory("programs").chmod(0o777)
    with pytest.raises(ToolchainError, match="other users"):
        stan_model(model_path("beta_binomial"))


def test_build_evicts_tools_idle_for_30_days_unless_leased(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTANBOOK_TOOLS", str(ensure_toolchain().cmdstan.parents[2]))
    monkeypatch.setenv("PYSTANBOOK_CACHE", str(tmp_path / "cache"))
    stale, recent, leased = (cache.get_cache_directory("tools") / (digit * 32) for digit in "abc")
    for entry, days in [(stale, 31), (recent, 29), (leased, 400)]:
        entry.mkdir()
        (entry / "complete").touch()
        os.utime(entry / "complete", (time.time() - days * 86_400,) * 2)
    with cache.create_scratch_directory() as lease_directory:
        cache.acquire_lease(leased, lease_directory)
        stan_model(model_path("beta_binomial"))
    assert (
        helpers.list_cache_entries("tools") == [recent, leased] and (leased / "complete").exists()
    )


def test_using_tool_updates_its_last_use_time():
    marker = ensure_toolchain().cmdstan.parents[1] / "complete"
    os.utime(marker, (time.time() - 29 * 86_400,) * 2)
    ensure_toolchain()
    assert time.time() - marker.stat().st_mtime < 86_400
