"""Stan code for advice. Each function returns None where the outline supports no exact code."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from pystanbook.diagnosis.context import DiagnosisContext
from pystanbook.program import lexer
from pystanbook.program.expression_types import SCALAR_TYPES
from pystanbook.program.static_analysis import (
    AFFINE_TRANSFORMS,
    DensityArgument,
    DensityStatement,
    ParameterDeclaration,
)

# Families whose last two arguments are a location and a scale, each with its standard form.
STANDARD_FORMS = {
    "normal": "std_normal()",
    "lognormal": "std_normal()",
    "student_t": "student_t({}, 0, 1)",
} | {name: f"{name}(0, 1)" for name in ("cauchy", "logistic", "double_exponential", "gumbel")}
_VECTORS = ("vector", "row_vector")


class NoncenteredForm(NamedTuple):
    name: str  # of the standardized parameter
    declaration: str  # in the parameters block
    prior: str  # in place of the centered prior, inside any loops around it
    assignment: str  # in the transformed parameters block


def format_prior(context: DiagnosisContext, name: str, distribution: str) -> str | None:
    """Return a statement that applies a univariate `distribution` to each element of `name`."""
    assert context.outline
    declared_type = context.outline.types.get(name, "")
    if not declared_type:  # a tuple, a complex number, or an outline of format 3 or 4
        form = context.outline.parameters[name].template
        is_vectorized = form.startswith(("real", "vector", "row_vector"))
        return f"{name} ~ {distribution};" if is_vectorized else None
    base = declared_type.lstrip("[]")
    loop_count = declared_type.count("[]")
    if base == "real" and loop_count:
        loop_count -= 1  # densities are vectorized over a one-dimensional array of reals
    sizes = (context.outline.parameters[name].sizes or [])[:loop_count]
    indices = list(zip(_generate_index_names(context), sizes, strict=False))
    headers = "".join(f"for ({index} in 1:{size}) " for index, size in indices)
    variate = f"{name}[{', '.join(index for index, _ in indices)}]" if indices else name
    if base == "matrix":
        variate = f"to_vector({variate})"
    return None if "..." in headers else f"{headers}{variate} ~ {distribution};"


def build_noncentered_form(
    context: DiagnosisContext, name: str, density: DensityStatement
) -> NoncenteredForm | None:
    """Return code that samples `name` through standardized values, with the same posterior."""
    assert context.outline
    parameter = context.outline.parameters[name]
    variate, *arguments = density.terms
    bounds = _get_standardized_bounds(parameter, density)
    if (
        density.covering_loops is None
        or len(context.outline.get_priors(name)) > 1
        or any(name in term.parameters for term in arguments)
        or bounds is None
    ):
        return None
    identifiers = _get_identifiers(context)
    candidates = (f"{name}_raw{number or ''}" for number in count())
    raw_name = next(candidate for candidate in candidates if candidate not in identifiers)
    raw = variate._replace(text=_rename_identifier(variate.text, name, raw_name))
    if density.distribution in STANDARD_FORMS:
        standard = STANDARD_FORMS[density.distribution].format(arguments[0].text)
        prior = f"{raw.text} ~ {standard};"
        assignment = _format_univariate(context, density, raw)
    else:
        prior, assignment = _format_multivariate(context, density, raw) or ("", None)
    declaration = _rename_identifier(parameter.template, name, raw_name).replace("{}", bounds)
    if not assignment or "..." in declaration + prior + assignment:
        return None
    return NoncenteredForm(raw_name, declaration, prior, density.covering_loops + assignment)


def _get_standardized_bounds(
    parameter: ParameterDeclaration, density: DensityStatement
) -> str | None:
    """Return the bounds of the standardized values, or None if they depend on parameters."""
    is_positive = (parameter.transform, parameter.lower) == ("Lower", "0")
    if density.distribution == "lognormal":
        return "" if is_positive or parameter.transform in AFFINE_TRANSFORMS else None
    if parameter.transform in AFFINE_TRANSFORMS:
        return ""
    if is_positive and density.distribution in STANDARD_FORMS and _is_zero(density.terms[-2]):
        return "<lower=0>"
    return None


def _format_univariate(
    context: DiagnosisContext, density: DensityStatement, raw: DensityArgument
) -> str | None:
    """Return the assignment that computes the variate of a location-scale prior from `raw`."""
    assert context.outline
    variate, *_, location, scale = density.terms
    target, target_type = variate.text, variate.type
    is_scalar_prior = location.type in SCALAR_TYPES and scale.type in SCALAR_TYPES
    if target.startswith("to_vector("):
        # A matrix takes scalar arithmetic as a whole. Any other reshaping is left to the user.
        if not (is_scalar_prior and context.outline.types[variate.name].endswith("matrix")):
            return None
        target, target_type = target.removeprefix("to_vector(")[:-1], "real"
        raw = raw._replace(text=raw.text.removeprefix("to_vector(")[:-1], type="real")
        index_count = target.count(",") + 1 if "[" in target else 0
        if index_count < context.outline.types[variate.name].count("[]"):
            return None
    if not target.startswith(variate.name) or target.endswith(("'", ")")):
        return None
    if target_type not in ("real", "[]real", *_VECTORS):
        return None
    if not (location.type and scale.type) or (target_type == "real" and not is_scalar_prior):
        return None
    result_type = "vector" if target_type == "[]real" else target_type
    operator = "*" if scale.type in SCALAR_TYPES else ".*"
    factor = _wrap_in_parentheses(_convert_type(scale, result_type))
    value = f"{factor} {operator} {_convert_type(raw, result_type)}"
    if not _is_zero(location):
        value = f"{_convert_type(location, result_type)} + {value}"
    if density.distribution == "lognormal":
        value = f"exp({value})"
    if target_type == "[]real":
        value = f"to_array_1d({value})"
    return f"{target} = {value};"


def _format_multivariate(
    context: DiagnosisContext, density: DensityStatement, raw: DensityArgument
) -> tuple[str, str] | None:
    """Return the prior and the assignment for a multivariate normal."""
    assert context.outline
    if density.distribution not in ("multi_normal", "multi_normal_cholesky"):
        return None
    variate, location, scale = density.terms
    if not variate.text.startswith(variate.name) or variate.text.endswith(("'", ")")):
        return None
    header = ""
    if variate.type.startswith("[]") and variate.text == variate.name:
        index = next(_generate_index_names(context))
        sizes = context.outline.parameters[variate.name].sizes or []
        header = f"for ({index} in 1:{sizes[0]}) "
        variate, raw, location = (_index_array(term, index) for term in (variate, raw, location))
    if variate.type not in _VECTORS or location.type not in _VECTORS:
        return None
    if density.distribution == "multi_normal":
        factor = f"cholesky_decompose({scale.text})"
    else:
        factor = _wrap_in_parentheses(scale.text)
    value = f"{_convert_type(location, 'vector')} + {factor} * {_convert_type(raw, 'vector')}"
    if variate.type == "row_vector":
        value = f"({value})'"
    return f"{header}{raw.text} ~ std_normal();", f"{header}{variate.text} = {value};"


def _index_array(term: DensityArgument, index: str) -> DensityArgument:
    if not term.type.startswith("[]"):
        return term
    return term._replace(text=f"{term.text}[{index}]", type=term.type.removeprefix("[]"))


def _convert_type(term: DensityArgument, result_type: str) -> str:
    """Return code for `term` that can take part in arithmetic of `result_type`."""
    if term.type in SCALAR_TYPES or term.type == result_type:
        return term.text
    return f"to_{result_type}({term.text})"


def _wrap_in_parentheses(text: str) -> str:
    """Parenthesize a sum, so that it can be the left operand of a product."""
    return f"({text})" if " + " in text or " - " in text else text


def _is_zero(term: DensityArgument) -> bool:
    return term.text in ("0", "0.0", "0.")


def _rename_identifier(code: str, name: str, new_name: str) -> str:
    return "".join(new_name if token == name else token for token in lexer.split_tokens(code))


def _get_identifiers(context: DiagnosisContext) -> set[str]:
    assert context.program
    return set(lexer.split_tokens(context.program.code))


def _generate_index_names(context: DiagnosisContext) -> Iterator[str]:
    """Yield names for loop variables that the program does not use."""
    identifiers = _get_identifiers(context)
    names = (f"{letter}{number or ''}" for number in count() for letter in "jki")
    return (name for name in names if name not in identifiers)
