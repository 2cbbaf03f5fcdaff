import pandas as pd
import pytest

from pystanbook import stan_glm, stan_glmer
from tests.helpers import DATA_DIRECTORY


@pytest.fixture(scope="session")
def training_data():
    return pd.read_csv(DATA_DIRECTORY / "regression" / "data.csv")


@pytest.fixture(scope="session")
def new_data():
    return pd.read_csv(DATA_DIRECTORY / "regression" / "newdata.csv")


@pytest.fixture(scope="session")
def linear_fit(training_data):
    return stan_glm("y ~ x + kind", training_data, seed=1)


@pytest.fixture(scope="session")
def logistic_fit(training_data):
    return stan_glm("won ~ x + kind", training_data, family="binomial", seed=1)


@pytest.fixture(scope="session")
def varying_slopes_fit(training_data):
    return stan_glmer(
        "y ~ scale(x) + I(z/2) + kind + (z | site)", training_data, seed=1, save_warmup=True
    )
