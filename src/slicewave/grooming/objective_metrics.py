"""The metrics of a plan that express an objective."""

from collections.abc import Mapping

from slicewave.grooming.rules import Objective

WEIGHTED_SUM = "value"  # the metric of an objective that has weights

_METRIC_BY_TERM = {
    "cost": "cost",
    "wavelength_links": "wavelength_links",
    "lightpaths": "lightpaths",
    "latency": "mean_latency_us",
}


def get_objective_metric(objective: str) -> str:
    """Return the metric that equals `objective`, such as "mean_latency_us" for "latency"."""
    return _METRIC_BY_TERM.get(objective.replace("-", "_"), WEIGHTED_SUM)


def list_objective_metrics(objectives: list[str]) -> list[str]:
    """Return the metrics of `objectives`: a weighted sum first, then each term.

    The values of different weighted sums are not comparable, so several objectives give only their terms.
    """
    terms = [metric for objective in objectives for metric in _get_weights(objective)]
    sums = map(get_objective_metric, objectives if len(objectives) == 1 else [])
    return list(dict.fromkeys([*sums, *terms]))


def evaluate_objective(objective: str, metrics: Mapping[str, float | None]) -> float | None:
    """Return the value of `objective` for a run's `metrics`, or None if the run lacks a weighted term."""
    total = 0.0
    for metric, weight in _get_weights(objective).items():
        value = metrics.get(metric)
        if value is None:
            return None
        total += weight * value
    return total


def _get_weights(objective: str) -> dict[str, float]:
    terms = Objective.model_validate(objective)
    return {_METRIC_BY_TERM[term]: weight for term, weight in terms if weight}
