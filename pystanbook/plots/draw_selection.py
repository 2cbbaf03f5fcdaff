"""Selection, transformation and labelling of the draws that a plot shows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pystanbook._util.formatting import format_list, suggest_closest_name
from pystanbook._util.validation import make_argument_error, validate_choice
from pystanbook.draws.containers import Draws
from pystanbook.draws.input_conversion import as_draws
from pystanbook.draws.labels import NUMERIC_LABELLING
from pystanbook.draws.selection import Pars
from pystanbook.errors import SettingsError
from pystanbook.plots.layout import format_label, get_colours

Chains = int | Iterable[int] | None
Transformation = str | Callable[[np.ndarray], Any]
Transformations = Transformation | Mapping[str, Transformation] | None

MAX_PANELS = 60
_NAMED_TRANSFORMATIONS: dict[str, Callable[[np.ndarray], Any]] = {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
} | {"logit": lambda p: np.log(p) - np.log1p(-p), "log10_abs": lambda x: np.log10(abs(x))}


@dataclass(frozen=True)
class PlotData:
    """The selected draws and their display attributes."""

    series: dict[str, np.ndarray]  # formatted label -> (chain, draw)
    chain_ids: list[int]
    colours: list[Any]  # one per chain
    divergent: np.ndarray  # boolean, (chain, draw)
    note: str  # reports omitted quantities; empty if there are none

    def get_chain_styles(self) -> list[dict[str, Any]]:
        """Return the colour and legend label of each chain, as Matplotlib keyword arguments."""
        # A single chain needs no legend, and Matplotlib omits labels that start with "_".
        prefix = "_" if len(self.chain_ids) == 1 else ""
        return [
            {"color": colour, "label": f"{prefix}chain {chain_id}"}
            for chain_id, colour in zip(self.chain_ids, self.colours, strict=True)
        ]


class DrawSelector:
    """Validates and applies the selection arguments that every ``mcmc_*`` plot takes."""

    def __init__(
        self,
        x: Any,
        pars: Pars = None,
        regex_pars: Pars = None,
        include: bool = True,
        transformations: Transformations = None,
        chains: Chains = None,
    ) -> None:
        self._all_draws = as_draws(x)
        self._selected_draws = self._all_draws.select(pars, regex_pars, include)
        self._is_explicit_selection = include and not (pars is None and regex_pars is None)
        self._transformations = _resolve_transformations(self._all_draws, transformations)
        self._chain_indices = _resolve_chain_indices(self._all_draws, chains)

    def require_sampling_order(self) -> DrawSelector:
        """Return this selector; raise DataError unless the draws are chains in sampling order."""
        self._all_draws.require_sampling_order()
        return self

    def get_draws(self) -> Draws:
        """Return the selected chains of the selected quantities, transformed."""
        return self._select_chains_and_transform(self._selected_draws)

    def transform_series(self, series: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return `series` with the transformations applied to its values and labels."""
        return dict(
            _apply_transformation(label, values, self._transformations.get(label))
            for label, values in series.items()
        )

    def get_labels(self, *, include_lp: bool) -> list[str]:
        """Return the untransformed labels of the selected quantities."""
        return self._select_quantities(include_lp).to_quantities().labels

    def select_plot_data(
        self,
        *,
        max_count: int = MAX_PANELS,
        truncate_above: int = 36,
        truncate_to: int = 9,
        include_lp: bool = True,
        label_width: int = 26,
    ) -> PlotData:
        """Return the data to plot, with labels wrapped to `label_width` characters.

        Without an explicit selection, more than `truncate_above` quantities are truncated to the
        first `truncate_to`, and ``lp__`` is dropped unless `include_lp`. More than `max_count`
        quantities raise SettingsError.
        """
        draws = self._select_quantities(include_lp)
        labels = draws.to_quantities().numeric_labels
        note = ""
        if not self._is_explicit_selection and len(labels) > truncate_above:
            note = f"The first {truncate_to} of {len(labels):,} quantities. Choose with pars=."
            labels = labels[:truncate_to]
            draws = draws.select(labels)
        if not 0 < len(labels) <= max_count:
            raise SettingsError(
                f"This plot shows from 1 to {max_count} quantities, not {len(labels):,}. "
                f"Choose some with pars=, such as pars={labels[:2] or 'lp__'!r}."
            )
        draws = self._select_chains_and_transform(draws)
        series = {
            format_label(label, label_width): values.astype(int) if values.dtype == bool else values
            for label, values in draws.to_quantities()
        }
        palette = get_colours(len(self._all_draws.chain_ids))
        colours = [palette[index] for index in self._chain_indices]
        return PlotData(series, list(draws.chain_ids), colours, draws.divergent, note)

    def _select_quantities(self, include_lp: bool) -> Draws:
        if include_lp or self._is_explicit_selection:
            return self._selected_draws
        return self._selected_draws.drop_lp()

    def _select_chains_and_transform(self, draws: Draws) -> Draws:
        if self._chain_indices != list(range(len(draws.chain_ids))):  # indexing copies the arrays
            indices = self._chain_indices
            draws = replace(
                draws,
                variables={name: values[indices] for name, values in draws.variables.items()},
                sampler={name: values[indices] for name, values in draws.sampler.items()},
                chain_ids=tuple(draws.chain_ids[index] for index in indices),
            )
        if not self._transformations:
            return draws
        return replace(
            draws,
            variables=self.transform_series(dict(draws.to_quantities())),
            labelling=NUMERIC_LABELLING,
        )


def _resolve_chain_indices(draws: Draws, chains: Any) -> list[int]:
    """Return the index in `draws` of each distinct chain id in `chains`; None selects all."""
    chain_ids = list(draws.chain_ids)
    if chains is None:
        return list(range(len(chain_ids)))
    draws.require_sampling_order()
    requested_ids = list(chains) if np.iterable(chains) else [chains]
    are_valid = all(np.ndim(chain_id) == 0 and chain_id in chain_ids for chain_id in requested_ids)
    if not requested_ids or not are_valid:
        raise make_argument_error("chains", chains, f"the chains are {format_list(chain_ids)}.")
    return [chain_ids.index(chain_id) for chain_id in dict.fromkeys(requested_ids)]


def _resolve_transformations(
    draws: Draws, transformations: Transformations
) -> dict[str, Transformation]:
    """Return the transformation of each quantity in `draws` that has one, keyed by label."""
    if transformations is None:
        return {}
    if not isinstance(transformations, Mapping):
        return dict.fromkeys(draws.to_quantities().labels, transformations)
    by_label: dict[str, Transformation] = {}
    for name, transformation in transformations.items():
        try:
            selected = draws.select(name)
        except SettingsError as error:
            hint = suggest_closest_name(str(name), draws.variables)
            labels = format_list(draws.to_quantities().labels, 20)
            raise SettingsError(
                f"transformations: there is no {name!r}.{hint} The quantities are {labels}."
            ) from error
        by_label |= dict.fromkeys(selected.to_quantities().labels, transformation)
    return by_label


def _apply_transformation(
    label: str, values: np.ndarray, transformation: Transformation | None
) -> tuple[str, np.ndarray]:
    """Return the transformed label, such as ``log(tau)``, and the transformed `values`."""
    if transformation is None:
        return label, values
    if callable(transformation):
        function = transformation
        name = getattr(transformation, "__name__", "")
    else:
        name = validate_choice("transformations", transformation, _NAMED_TRANSFORMATIONS)
        function = _NAMED_TRANSFORMATIONS[name]
    if not name.isidentifier():  # a lambda or a partial
        name = "t"
    with np.errstate(all="ignore"):
        result = np.asarray(function(values.ravel().astype(float)), float)
    if result.size != values.size:
        raise make_argument_error(
            "transformations", transformation, "it must return one number per draw, as np.log does."
        )
    undefined_count = (np.isnan(result.ravel()) & np.isfinite(values.ravel())).sum()
    if undefined_count:
        raise SettingsError(
            f"transformations: {name}({label}) is undefined for {undefined_count:,} of "
            f"{values.size:,} draws. Name the quantities to transform, as in {{'tau': 'log'}}."
        )
    return f"{name}({label})", result.reshape(values.shape)
