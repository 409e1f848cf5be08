"""Checking the names in a study's claims and figures before any run starts."""

from slicewave.api.jobs import get_job
from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.report.metrics import METRICS
from slicewave.studies.spec import TIME, Claim, FigureEntry, Study
from slicewave.studies.spec_entries import format_value, require_distinct


def validate_study(study: Study) -> None:
    """Raise an InputError if a baseline, column, claim or figure refers to something that `study` lacks."""
    require_distinct("seed", study.seeds)
    require_distinct("figure", [figure.name.casefold() for figure in study.figures])
    if study.baseline:
        study.all_solvers.get_variant(study.baseline)
    for column in study.columns:
        for key, value in column.where.items():
            if not any(solver.point.get(key) == value for solver in study.all_solvers):
                raise InputError(f'column "{column.name}": no solver sweeps {key} over {format_value(value)}')
    for claim in study.claims:
        with prefix_errors(f'claim "{claim.claim}"'):
            for measure in claim.list_measures():
                _validate_measure(study, measure)
    for figure in study.figures:
        with prefix_errors(f'figure "{figure.name}"'):
            _validate_figure(study, figure)


def _validate_measure(study: Study, measure: Claim) -> None:
    scenario = study.all_scenarios.get_variant(measure.scenario)
    solver = study.all_solvers.find_variant_at(measure.solver, study.columns[0].where)
    if solver not in study.all_solvers.select_variants(scenario.solvers):
        label = solver.label if solver else measure.solver
        raise InputError(f'"{scenario.label}" does not run "{label}"; add it to its solvers')
    if measure.window:
        _require_history(study)


def _validate_figure(study: Study, figure: FigureEntry) -> None:
    if figure.window or figure.over == TIME:
        _require_history(study)
    if figure.column not in (None, *(column.name for column in study.columns)):
        raise InputError(f'there is no column "{figure.column}"; use a name from columns')
    for solver in study.all_solvers.select_variants(figure.solvers):
        if solver.point and solver.name in figure.labels and not figure.column:
            raise InputError(f'"{solver.name}" is swept; label each variant, such as "{solver.label}"')
    entries = [*study.all_solvers, *study.all_scenarios]
    known_names = [name for entry in entries for name in (entry.name, entry.label)]
    known_names += [*figure.metrics, *study.metrics, *METRICS, figure.over or "count"]
    for key in figure.labels:
        if key not in known_names:
            hint = format_suggestion(key, known_names, "name a solver, a scenario, a metric or the swept key")
            raise InputError(f'"{key}" has a label, but is not shown{hint}')
    if figure.log and figure.over != TIME:
        raise InputError(f'log goes with over = "{TIME}"; remove it')
    for scenario in study.all_scenarios.select_variants(figure.scenarios):
        if figure.over and figure.over != TIME and figure.over not in scenario.point:
            hint = format_suggestion(figure.over, [*scenario.point, TIME], f'give a swept key or "{TIME}"')
            raise InputError(f'"{scenario.name}" does not sweep "{figure.over}"{hint}')


def _require_history(study: Study) -> None:
    if not get_job(study.job).metrics.has_history:
        raise InputError(f'{study.job} runs record no history; remove the window, or over = "{TIME}"')
