"""`load_fit`, for both kinds of fit."""

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.files import PathLike
from pystanbook.fit.stanfit import StanFit


def load_fit(path: PathLike) -> StanFit:
    """Open a saved fit, as R's ``readRDS`` would.

    Parameters
    ----------
    path
        A file from ``fit.save``. Loading it needs no CmdStan and runs no code from it.

    Returns
    -------
    StanFit
        The whole fit. A regression's still predicts.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> fit.save("coin.nc")
    >>> ps.load_fit("coin.nc").summary().equals(fit.summary())
    True
    """
    with WARNING_FILTERS_LOCK:
        from pystanbook.fit import netcdf_io  # h5py is slow to import

    record = netcdf_io.load_record(path)
    if not record.layer:
        return StanFit(record)
    with WARNING_FILTERS_LOCK:
        from pystanbook.regression.fit import RegressionFit
    return RegressionFit(record)
