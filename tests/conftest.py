import pytest

from pystanbook import model_path, stan, stan_model
from pystanbook.reproduction.fit_cache import FitCache
from pystanbook.toolchain import build, cache
from pystanbook.toolchain.discovery import ensure_legacy_stanc, ensure_toolchain
from tests.helpers import (
    COIN_DATA,
    GAUSSIAN_DATA,
    LABEL_OPTIONS,
    NORMAL_DATA,
    PROGRAMS_DIRECTORY,
    call_ignoring_warnings,
    create_cache_with_shared_tools,
)


@pytest.fixture(scope="session")
def fit_cache():
    return FitCache()


@pytest.fixture(scope="session")
def coin_model():
    return stan_model(model_path("beta_binomial"))


@pytest.fixture(scope="session")
def coin_fit():
    return stan(model_path("beta_binomial"), data=COIN_DATA, chains=4, iter=5000 * 2, seed=84735)


@pytest.fixture(scope="session")
def echo_model():
    return stan_model(PROGRAMS_DIRECTORY / "echo.stan")


@pytest.fixture(scope="session")
def failure_modes_model():
    return stan_model(PROGRAMS_DIRECTORY / "failure_modes.stan")


@pytest.fixture(scope="session")
def containers_model():
    return stan_model(PROGRAMS_DIRECTORY / "containers.stan")


@pytest.fixture(scope="session")
def containers_fit(containers_model):
    return call_ignoring_warnings(
        containers_model.sampling, chains=3, iter=200, seed=1, save_warmup=True
    )


@pytest.fixture
def isolated_cache(tmp_path, monkeypatch):
    """An empty program cache, whose path has a space, a quote and a non-ASCII letter."""
    ensure_toolchain()
    ensure_legacy_stanc()
    monkeypatch.setenv("PYSTANBOOK_CACHE", create_cache_with_shared_tools(tmp_path / "Zoë's cache"))
    return cache.get_cache_root()


@pytest.fixture(scope="session")
def normal_model():
    return stan_model(PROGRAMS_DIRECTORY / "normal_mean.stan")


@pytest.fixture(scope="session")
def normal_fit(normal_model):
    return normal_model.sampling(NORMAL_DATA, iter=6000, warmup=1000, seed=1)


@pytest.fixture(scope="session")
def shapes_model():
    return stan_model(PROGRAMS_DIRECTORY / "shapes.stan")


@pytest.fixture(scope="session")
def gaussian_model():
    return stan_model(PROGRAMS_DIRECTORY / "gaussian.stan")


@pytest.fixture(scope="session")
def labelled_fit(gaussian_model):
    return gaussian_model.sampling(GAUSSIAN_DATA, seed=1, save_warmup=True, **LABEL_OPTIONS)


@pytest.fixture(params=["cmdstan", "stanli"])
def engine(request, monkeypatch):
    monkeypatch.setenv("PYSTANBOOK_ENGINE", request.param)
    return request.param


@pytest.fixture
def isolated_scratch(tmp_path, monkeypatch):
    """A cache that shares the built programs but has a private scratch directory."""
    programs = cache.get_cache_directory("programs")
    monkeypatch.setenv("PYSTANBOOK_CACHE", create_cache_with_shared_tools(tmp_path / "cache"))
    (cache.get_cache_root() / "programs").symlink_to(programs)


@pytest.fixture
def forbid_build(monkeypatch):
    monkeypatch.setattr(build, "_build_entry", lambda *_: pytest.fail("a program was built"))
