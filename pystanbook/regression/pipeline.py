"""The steps from a specification and a frame to a fit."""

from dataclasses import replace
from typing import Any

import pandas as pd

from pystanbook import sampling
from pystanbook._util.console import emit_warning, show_status
from pystanbook._util.validation import validate_boolean
from pystanbook.draws.containers import Draws
from pystanbook.draws.selection import Selection
from pystanbook.errors import PriorWarning, SettingsError
from pystanbook.fit.record import FitRecord
from pystanbook.fit.stanfit import has_sampling_problem, warn_about_fit
from pystanbook.program.data_conversion import convert_data
from pystanbook.program.stan_program import Program
from pystanbook.regression import row_labels, sampler_settings
from pystanbook.regression.families import Family, get_family
from pystanbook.regression.fit import RegressionFit
from pystanbook.regression.formula import (
    dataframe_columns,
    design_builder,
    formula_parser,
    row_arguments,
)
from pystanbook.regression.horseshoe import HorseshoeProblem
from pystanbook.regression.parameter_mapping import ParameterMapping
from pystanbook.regression.priors import Horseshoe
from pystanbook.regression.problem import PreconditionedProblem
from pystanbook.regression.serialization import FittedModel, serialize_model
from pystanbook.regression.specification import DEFAULT_PRIOR_AUX, RegressionSpecification
from pystanbook.settings import SamplingSettings


def fit_regression(
    specification: RegressionSpecification, program: Program, data: Any
) -> RegressionFit:
    """Sample the regression with `program`, and warn of any problem."""
    family = _resolve_family(specification)
    validate_boolean("prior_PD", specification.prior_PD)
    settings = sampler_settings.build_settings(specification, program)
    # The fit keeps this frame for `update`, so later changes to the caller's must not reach it.
    frame = dataframe_columns.as_frame(data).copy()
    formula = _parse_formula(specification, frame)
    arguments = row_arguments.RowArguments(
        weights=row_arguments.attach_row_argument(frame, "weights", specification.weights),
        offset=row_arguments.attach_row_argument(frame, "offset", specification.offset),
        subset=row_arguments.attach_row_argument(frame, "subset", specification.subset),
    )
    columns, rows = design_builder.build_design(
        formula, frame, arguments, allows_proportions=family.has_trials
    )
    outcome_levels = family.get_outcome_levels(rows)
    is_horseshoe = isinstance(specification.prior, Horseshoe)
    problem_type = HorseshoeProblem if is_horseshoe else PreconditionedProblem
    problem = problem_type(specification, rows, outcome_levels)

    arrays, column_types = dataframe_columns.pack_columns(columns)
    index_arrays, index_levels = row_labels.pack_index(frame.index)
    stored_data = arrays | index_arrays | {"fitted_rows": rows.row_indices}
    model = FittedModel(
        specification=specification,
        formula=formula.text,
        row_count=len(rows),
        outcome_levels=outcome_levels,
        column_types=column_types,
        index_levels=index_levels,
        design=rows.design,
        priors=problem.priors,
        prior_conflict="",
    )
    settings = replace(settings, selection=Selection(problem.output_names))
    quick_settings = sampler_settings.build_quick_settings(specification, settings)
    record, conflict_message = _sample_problem(
        problem, program, quick_settings or settings, model, stored_data
    )
    fit = RegressionFit(record, frame)
    if quick_settings and has_sampling_problem(fit):
        show_status(
            f"A quick run failed the checks, so sampling again with warmup={settings.warmup} and "
            f"adapt_delta={settings.adapt_delta}."
        )
        del fit, record  # frees the draws
        record, conflict_message = _sample_problem(problem, program, settings, model, stored_data)
        fit = RegressionFit(record, frame)
    if conflict_message:
        emit_warning(conflict_message, PriorWarning)
    warn_about_fit(fit)
    return fit


def _sample_problem(
    problem: PreconditionedProblem | HorseshoeProblem,
    program: Program,
    settings: SamplingSettings,
    model: FittedModel,
    stored_data: dict[str, Any],
) -> tuple[FitRecord, str]:
    """Run the sampler once. Return the record, and the text of any PriorWarning."""
    stan_data = convert_data(problem.stan_data, program.blocks["inputs"])
    settings, raw_output = sampling.run_sampler(program, stan_data, settings)
    mapping = ParameterMapping(model.design, get_family(model.specification.family).aux)

    def label_draws(raw: Draws) -> Draws:
        return mapping.to_labelled_draws(raw, problem.recover_parameters(raw))

    warmup = None if raw_output.warmup is None else label_draws(raw_output.warmup)
    output = replace(raw_output, draws=label_draws(raw_output.draws), warmup=warmup)
    conflict_message = problem.describe_prior_conflicts(raw_output.draws, output.draws)
    record = FitRecord(
        name=model.specification.function_name,
        program=program,
        data=stored_data,
        settings=settings,
        output=output,
        layer=serialize_model(replace(model, prior_conflict=conflict_message)),
    )
    return record, conflict_message


def _resolve_family(specification: RegressionSpecification) -> Family:
    family = get_family(specification.family)
    if not family.aux and specification.prior_aux not in (None, DEFAULT_PRIOR_AUX):
        emit_warning(
            f"prior_aux is ignored: the {family.name} family has no such parameter.",
            UserWarning,
        )
    return family


def _parse_formula(
    specification: RegressionSpecification, frame: pd.DataFrame
) -> formula_parser.Formula:
    names = row_arguments.list_formula_variables(frame.columns)
    formula = formula_parser.parse_formula(specification.formula, names)
    if formula.groups and not specification.is_multilevel:
        raise SettingsError(f"{formula.text} has a group term, so use stan_glmer().")
    if specification.is_multilevel and not formula.groups:
        raise SettingsError(
            f"{formula.text} has no group term such as (1 | group), so use stan_glm()."
        )
    return formula
