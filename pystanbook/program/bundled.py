"""The Stan programs that ship with the package."""

from pathlib import Path

from pystanbook._util.validation import validate_choice


def model_path(name: str) -> Path:
    """Find a bundled Stan program, whose priors' constants are data.

    Parameters
    ----------
    name
        ``beta_binomial``, ``gamma_poisson``, ``normal_normal``, ``eight_schools_centered``
        or ``eight_schools_noncentered``.

    Returns
    -------
    Path
        To pass to `stan`, or to read.

    Examples
    --------
    >>> import pystanbook as ps
    >>> print(ps.model_path("beta_binomial").read_text())
    // Y successes in n trials, ...
    """
    paths = {path.stem: path for path in sorted(get_programs_directory().glob("*.stan"))}
    return paths[validate_choice("name", name, paths)]


def get_programs_directory() -> Path:
    """Return ``stan_models``: inside the package in a wheel, beside it in a checkout."""
    package_directory = Path(__file__).parent.parent
    candidates = [package_directory / "stan_models", package_directory.parent / "stan_models"]
    return next(directory for directory in candidates if directory.is_dir())
