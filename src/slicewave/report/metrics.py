"""The label, the definition and the preferred direction of each metric."""

from typing import NamedTuple

# The direction in which a metric is better, as a sign.
HIGHER = 1
LOWER = -1
NEITHER = 0


class Metric(NamedTuple):
    """How a metric is presented."""

    label: str
    better: int = NEITHER  # HIGHER, LOWER or NEITHER
    meaning: str = ""


METRICS = {
    # Placement
    "requests": Metric("Requests", NEITHER, "The slice requests after any warm-up, without resize requests"),
    "accepted": Metric("Accepted", HIGHER, "The number of slice requests that were accepted"),
    "revenue": Metric("Revenue", HIGHER, "The total revenue of the accepted slices"),
    "acceptance": Metric("Acceptance", HIGHER, "The fraction of slice requests that were accepted"),
    "mean_r2c": Metric(
        "Mean R2C", HIGHER, "The revenue-to-cost ratio, averaged over requests; a rejection counts as 0"
    ),
    "r2c": Metric("Total R2C", HIGHER, "The total revenue of the accepted requests, divided by their cost"),
    "lifetime_r2c": Metric(
        "Lifetime R2C", HIGHER, "Revenue divided by cost, each weighted by how long the slice ran"
    ),
    "revenue_share": Metric(
        "Revenue share", HIGHER, "The fraction of the offered revenue × lifetime that was earned"
    ),
    "revenue_bound": Metric("Revenue bound", NEITHER, "No solver has more revenue on the same requests"),
    "revenue_gap": Metric("Revenue gap", LOWER, "The fraction of the revenue bound that was not earned"),
    "revenue_share_bound": Metric(
        "Revenue share bound", NEITHER, "No solver has a higher revenue share on the same requests"
    ),
    "dropped": Metric("Dropped", LOWER, "Running slices or flows that could not be restored after a failure"),
    "preempted": Metric(
        "Pre-empted", NEITHER, "How often a slice or flow was displaced by a higher priority"
    ),
    "lost_to_preemption": Metric("Lost to pre-emption", LOWER, "Displaced ones that could not be restored"),
    "resized": Metric("Resized", NEITHER, "The number of resize requests that were accepted"),
    "resize_requests": Metric("Resize requests", NEITHER, "Requests to resize a running slice"),
    "resize_revenue": Metric("Resize revenue", HIGHER, "The net change in revenue from accepted resizes"),
    "moved": Metric("Migrations", NEITHER, "How often a running slice or flow was moved to admit another"),
    "mean_rollouts": Metric("Rollouts N", LOWER, "The number of simulations that a solver runs per choice"),
    "mean_reference_r2c": Metric("Reference R2C", NEITHER, "The R2C that is the control law's setpoint"),
    "cpu_utilisation": Metric(
        "CPU utilisation", NEITHER, "The mean fraction of all nodes' CPU that is allocated to slices"
    ),
    "bandwidth_utilisation": Metric(
        "Bandwidth utilisation", NEITHER, "The mean fraction of all bandwidth that is allocated to slices"
    ),
    "mean_lightpaths": Metric("Mean lightpaths", LOWER, "The number of lightpaths, as a mean over time"),
    "spectrum_utilisation": Metric(
        "Spectrum utilisation", NEITHER, "The mean fraction of all slots that lightpaths occupy"
    ),
    "transceiver_cost": Metric(
        "Transceiver cost", LOWER, "The highest cost of the new lightpaths' transceivers at one time"
    ),
    "dropped_flows": Metric("Dropped flows", LOWER, "Flows of the existing plan that were lost"),
    "converged_after": Metric(
        "Converged after", LOWER, "The number of requests until an agent is close to its final performance"
    ),
    "cpu_ms_per_request": Metric("CPU per request (ms)", LOWER, "The solver's CPU time for one request"),
    # Every job
    "cpu_seconds": Metric("CPU (s)", LOWER, "The CPU time of a run, without compilation"),
    "training_cpu_seconds": Metric("Training CPU (s)", LOWER, "The CPU time to train the model"),
    # Dynamic routing and planning
    "blocked": Metric("Blocked", LOWER, "The number of flows that are not carried"),
    "blocked_gbps": Metric("Blocked Gbps", LOWER, "The demand of the blocked flows, in its peak period"),
    "unprotected": Metric("Unprotected", LOWER, "Flows that need protection and have no disjoint backup"),
    "offered_erlang": Metric(
        "Offered load (Erlang)", NEITHER, "The sum of the holding times, divided by the span of the arrivals"
    ),
    "blocking": Metric("Blocking probability", LOWER, "The fraction of arriving flows that were blocked"),
    "bandwidth_blocking": Metric(
        "Bandwidth blocking", LOWER, "The fraction of arriving Gbps that was blocked"
    ),
    "utilisation": Metric(
        "Spectrum utilisation", NEITHER, "The mean fraction of all slots that lightpaths occupy"
    ),
    "fragmentation": Metric(
        "Fragmentation", NEITHER, "The mean fraction of a fibre's free slots outside its largest free block"
    ),
    "max_pair_blocking": Metric(
        "Worst pair's blocking", LOWER, "The highest blocking probability from one node to another"
    ),
    "mean_chain": Metric("Lightpaths per flow", NEITHER, "The mean over the admitted flows or virtual links"),
    "cpu_us_per_flow": Metric(
        "CPU per flow (µs)", LOWER, "The CPU time to decide, commit and release one flow"
    ),
    "cost": Metric("Cost", LOWER, "The cost of the new transceivers, or of the resources that slices used"),
    "transceivers": Metric("Transceivers", LOWER, "Two for each lightpath, or a run's peak at each node"),
    "wavelength_links": Metric("Wavelength-links", LOWER, "The occupied slots, summed over all fibres"),
    "lightpaths": Metric("Lightpaths", LOWER, "The number of active lightpaths; in a run, its peak"),
    "mean_latency_us": Metric("Mean latency (µs)", LOWER, "The mean over the flows that are carried"),
    "worst_stretch": Metric("Worst stretch", LOWER, "The largest ratio of a route's length to the shortest"),
    "value": Metric("Objective", LOWER, "The weighted sum that the planner minimises"),
    "bound": Metric("Lower bound", NEITHER, "No plan for the same flows has a lower objective"),
    "gap": Metric("Gap", LOWER, "The largest fraction of the objective that a better plan could save"),
}


def describe_metric(metric: str) -> Metric:
    """Return the presentation of `metric`, which may name a service class, as in "acceptance[video]".

    An unknown metric, such as one that a user's solver reports, has its name as its label.
    """
    name, _, service_class = metric.removesuffix("]").partition("[")
    if name in METRICS and service_class:
        label, better, meaning = METRICS[name]
        return Metric(f"{label}, {service_class}", better, f"{meaning}, in the class {service_class}")
    return METRICS.get(metric, Metric(metric))


def get_metric_label(metric: str) -> str:
    """Return the label of `metric` in tables and on axes."""
    return describe_metric(metric).label
