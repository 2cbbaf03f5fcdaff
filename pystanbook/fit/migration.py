"""Conversion of a saved fit's JSON description from earlier formats to the current one."""

from pystanbook.fit.schema import JsonObject


def migrate_description(description: JsonObject, format_version: int) -> JsonObject:
    """Return `description`, which was saved in `format_version`, in the current format."""
    if format_version < 2:
        description = _migrate_format_1(description)
    if format_version < 3:
        description = description | {
            "coords": {},
            "dims": {},
            "posterior_predictive": {},
            "moved": {},
            "regex_pars": None,
            "outline": None,
            "inverse_metrics": [],
            "rejections": [],
        }
    if format_version < 4:
        description = description | {"layer": None}
    return description


def _migrate_format_1(description: JsonObject) -> JsonObject:
    """Return a format 1 description in format 2."""
    run, versions = description["run"], dict(description["versions"])
    cmdstanpy_version = versions.pop("cmdstanpy")
    variable_names, sampler_names, chain_ids = description["draws"]
    method, settings = _migrate_format_1_settings(description["settings"], sampler_names)
    program = description["program"]
    if program:
        program = program | {
            "code": program["source"]["text"],
            "origins": program["source"]["origins"],
            "renamed": {},
            "allow_optimizations": description["allow_optimizations"],
        }
    return description | {
        "program": program,
        "method": method,
        "settings": settings,
        "pars": description["settings"]["pars"],
        "include": description["settings"]["include"],
        "variables": variable_names,
        "sampler": sampler_names,
        "chains": chain_ids,
        "seconds": run["seconds"],
        "problems": run["problems"],
        "engine": {"stan": run["stan_version"], "cmdstanpy": cmdstanpy_version},
        "versions": versions,
    }


def _migrate_format_1_settings(
    saved: JsonObject, sampler_names: list[str]
) -> tuple[str, JsonObject]:
    """Return the values of the keys ``method`` and ``settings``.

    Format 1 stores sampling settings for every method, with ADVI's under ``control``. Its
    ``init`` is either a list of initial values or the initialisation radius.
    """
    if isinstance(saved["init"], list):
        settings = saved | {"init": saved["init"] or None, "init_r": 2}
    else:
        settings = saved | {"init": None, "init_r": saved["init"]}
    algorithm = saved["algorithm"]
    if algorithm == "generated quantities":
        return "generating", settings
    if algorithm in ("meanfield", "fullrank"):
        return "variational", settings | saved["control"] | {"output_samples": saved["iter"]}
    if algorithm == "Fixed_param" and "stepsize__" in sampler_names:
        # A fit imported from an old CSV file has the wrong algorithm name.
        settings["algorithm"] = "NUTS" if "treedepth__" in sampler_names else "HMC"
    return "sampling", settings
