"""Exceptions and warnings."""

import traceback
from pathlib import Path


class PystanbookError(Exception):
    """The base class of pystanbook's exceptions.

    Examples
    --------
    >>> import pystanbook as ps
    >>> try:
    ...     ps.model_path("coin")
    ... except ps.PystanbookError as error:
    ...     print(type(error).__name__)
    SettingsError
    """

    def _render_traceback_(self) -> list[str]:
        """Return the traceback that IPython shows: the user's frames and the message."""
        package_directory = Path(__file__).parent
        frames = traceback.extract_tb(self.__traceback__)[1:]  # the first frame is IPython's
        lines = [
            f"line {frame.lineno}: {frame.line}"
            for frame in frames
            if package_directory not in Path(frame.filename).parents
            and "contextlib" not in frame.filename
        ]
        return [*lines, f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class ProgramError(PystanbookError):
    """The Stan program cannot be read or is not valid. The message shows the line.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.stanc(model_code="parameters { real mu }")
    Traceback (most recent call last):
    pystanbook.errors.ProgramError: ...
    """


class DataError(PystanbookError, ValueError):
    """Data, or a file of draws, is invalid. The message names the variable.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.stan(ps.model_path("beta_binomial"), data={"Y": 9.5, "n": 10, "alpha": 2, "beta": 2})
    Traceback (most recent call last):
    pystanbook.errors.DataError: ...
    """


class SettingsError(PystanbookError, ValueError):
    """An argument has a value that is not allowed. The message says what to pass.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.summarize_beta_binomial(2, 2, y=11, n=10)
    Traceback (most recent call last):
    pystanbook.errors.SettingsError: y=11...
    """


class SamplingError(PystanbookError):
    """Stan ran and produced no usable result. The message has Stan's reason.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 0, "beta": 2}  # no Beta distribution has an alpha of 0
    >>> ps.stan(ps.model_path("beta_binomial"), data=data)
    Traceback (most recent call last):
    pystanbook.errors.SamplingError: ...
    """


class ToolchainError(PystanbookError):
    """CmdStan, the compiler or the cache cannot be installed or used.

    Examples
    --------
    >>> import pystanbook as ps
    >>> try:
    ...     model = ps.stan_model(ps.model_path("beta_binomial"))
    ... except ps.ToolchainError as error:
    ...     print("Stan is not ready:", error)
    """


class SamplingWarning(UserWarning):
    """Stan's result may not describe the posterior. ``fit.diagnose()`` says why.

    Examples
    --------
    In a script, make it an error, so that execution stops at an unreliable fit:

    >>> import pystanbook as ps
    >>> import warnings
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> with warnings.catch_warnings(action="error", category=ps.SamplingWarning):
    ...     fit = ps.stan(ps.model_path("beta_binomial"), data=data, iter=50)
    Traceback (most recent call last):
    pystanbook.errors.SamplingWarning: ...
    """


class GridWarning(UserWarning):
    """A grid is too narrow or too coarse for the posterior. The message gives a better one.

    Examples
    --------
    Suppress it for an intentionally coarse grid:

    >>> import pystanbook as ps
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ps.GridWarning):
    ...     grid = ps.grid_posterior({"pi": [0, 0.5, 1]}, prior=lambda pi: pi * (1 - pi),
    ...                              likelihood=lambda pi: pi**9 * (1 - pi))
    >>> grid.posterior
    array([0., 1., 0.])
    """


class PriorWarning(UserWarning):
    """A regression's prior conflicts with its data. The message names the prior and the remedy.

    Examples
    --------
    >>> import pystanbook as ps
    >>> import warnings
    >>> data = {"height": [168, 171, 165, 180, 175, 172]}
    >>> with warnings.catch_warnings(action="error", category=ps.PriorWarning):
    ...     fit = ps.stan_glm("height ~ 1", data, prior_intercept=ps.normal(0, 1), seed=1)
    Traceback (most recent call last):
    pystanbook.errors.PriorWarning: ...
    """
