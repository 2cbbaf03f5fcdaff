"""Selection of variables and elements by `pars`, `regex_pars` and `include`."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pystanbook._util.formatting import format_list, suggest_closest_name
from pystanbook._util.validation import make_argument_error, validate_boolean
from pystanbook.draws.labels import (
    NUMERIC_LABELLING,
    Labelling,
    Quantities,
    get_base_name,
    make_element_index,
    parse_label,
)
from pystanbook.errors import SettingsError

Pars = str | Iterable[str] | None
Variables = Mapping[str, np.ndarray]


def _validate_strings(argument: str, value: str | Iterable[str], example: str) -> list[str]:
    strings = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(text, str) and text for text in strings):
        raise make_argument_error(argument, value, f"pass {example}, or a list of them.")
    return strings


def as_names(pars: str | Iterable[str]) -> list[str]:
    """Return `pars` as a list of distinct names and labels."""
    return list(dict.fromkeys(_validate_strings("pars", pars, "a name such as 'mu' or 'theta[1]'")))


def make_unknown_name_error(name: str, known: Collection[str]) -> SettingsError:
    hint = suggest_closest_name(name, known)
    return SettingsError(
        f"pars: there is no {name!r}.{hint} The names are {format_list(known, 20)}."
    )


@dataclass(frozen=True)
class Selection:
    """The names and patterns to keep, or to drop if `include` is False. None keeps all."""

    pars: list[str] | None = None
    include: bool = True
    regex_pars: list[str] | None = None
    # The coordinates that labels in `pars` and `regex_pars` may use.
    labelling: Labelling = field(default=NUMERIC_LABELLING, compare=False)

    @classmethod
    def from_arguments(
        cls, pars: Pars, regex_pars: Pars, include: bool, labelling: Labelling
    ) -> Self:
        """Validate the public arguments and return their selection."""
        patterns = (
            None if regex_pars is None else _validate_strings("regex_pars", regex_pars, "a pattern")
        )
        for pattern in patterns or ():
            try:
                re.compile(pattern)
            except re.error as error:
                reason = f"it is no regular expression ({error}). Write \\[ for a bracket."
                raise make_argument_error("regex_pars", pattern, reason) from None
        names = None if pars is None else as_names(pars)
        return cls(names, validate_boolean("include", include), patterns, labelling)


def select_variables(variables: Variables, selection: Selection) -> dict[str, np.ndarray]:
    """Return the selected variables and elements by numeric label, in the order requested."""
    names, patterns, labelling = selection.pars, selection.regex_pars, selection.labelling
    if names is None and patterns is None:
        return dict(variables)
    if selection.include and not (names or patterns):
        raise make_argument_error(
            "pars", names, "name at least one variable, or omit it to select all."
        )
    aliases = {}
    if any("[" in name for name in names or ()):
        aliases = _map_coordinate_labels(variables, labelling)
    selected: dict[str, np.ndarray] = {}
    for name in names or ():
        label = aliases.get(name) or aliases.get(name.replace(", ", ","), name)
        selected |= lookup_label(variables, label, labelling)
    for pattern in patterns or ():
        selected |= _select_by_pattern(variables, pattern, labelling)
    if not selection.include:
        return _drop_labels(variables, set(Quantities(selected).labels) | set(selected))
    # An element is redundant if its entire variable is selected too.
    distinct = {}
    for label, values in selected.items():
        name = parse_label(label)[0]
        if name == label or name not in selected:
            distinct[label] = values
    return distinct


def _map_coordinate_labels(variables: Variables, labelling: Labelling) -> dict[str, str]:
    """Map each label with coordinates, such as ``theta[Choate]``, to its numeric label."""
    labelled = {
        name: values for name, values in variables.items() if parse_label(name)[0] in labelling.dims
    }
    quantities = Quantities(labelled, "C", labelling)
    aliases = dict(zip(quantities.labels, quantities.numeric_labels, strict=True))
    complex_aliases = {
        label.removesuffix(".real"): numeric_label.removesuffix(".real")
        for label, numeric_label in aliases.items()
        if numeric_label.endswith(".real")
    }
    return aliases | complex_aliases


def lookup_label(
    variables: Variables, label: str, labelling: Labelling = NUMERIC_LABELLING
) -> dict[str, np.ndarray]:
    """Return the array for a name or numeric `label`, or its separately stored parts."""
    if label not in variables:
        label = re.sub(r"\[[\d, ]+\]", lambda match: match[0].replace(" ", ""), label)
    if label in variables:
        return {label: variables[label]}
    prefixes = (f"{label}.", f"{label}[")
    parts = {name: values for name, values in variables.items() if name.startswith(prefixes)}
    if parts:
        return parts
    name, index, complex_part = parse_label(label)
    if name not in variables:
        base_name = get_base_name(label)
        base_variable = {base_name: variables[base_name]} if base_name in variables else {}
        element_labels = Quantities(base_variable, "C", labelling).labels
        raise make_unknown_name_error(label, element_labels or variables)
    values = variables[name]
    if complex_part and not np.iscomplexobj(values):
        raise SettingsError(f"pars: there is no {label!r}, because {name} is not complex.")
    if index:
        shape = values.shape[2:]
        is_in_bounds = len(index) == len(shape) and all(
            0 <= position < size for position, size in zip(index, shape, strict=True)
        )
        if not is_in_bounds:
            reason = f"has size {list(shape)}, counted from 1" if shape else "is a scalar"
            raise SettingsError(f"pars: there is no {label!r}, because {name} {reason}.")
        values = values[make_element_index(index)]
    return {label: getattr(values, complex_part) if complex_part else values}


def _select_by_pattern(
    variables: Variables, pattern: str, labelling: Labelling
) -> dict[str, np.ndarray]:
    """Select where `pattern` matches part of a variable's name or of either element label."""
    regex = re.compile(pattern)
    selected: dict[str, np.ndarray] = {}
    for name, values in variables.items():
        quantities = Quantities({name: values}, "C", labelling)
        matching_elements = {
            numeric_label: element
            for numeric_label, (label, element) in zip(
                quantities.numeric_labels, quantities, strict=True
            )
            if regex.search(numeric_label) or regex.search(label)
        }
        if regex.search(name) or 0 < len(matching_elements) == len(quantities):
            selected[name] = values
        else:
            selected |= matching_elements
    if not selected:
        reason = f"it matches nothing. The names are {format_list(variables, 20)}."
        raise make_argument_error("regex_pars", pattern, reason)
    return selected


def _drop_labels(variables: Variables, dropped: set[str]) -> dict[str, np.ndarray]:
    """Remove the `dropped` names and labels. A partly dropped variable is split into elements."""
    remaining = {}
    for name, values in variables.items():
        if name in dropped:
            continue
        elements = Quantities({name: values}, "F")
        if dropped.isdisjoint(elements.labels):
            remaining[name] = values
        else:
            remaining |= {label: element for label, element in elements if label not in dropped}
    return remaining
