"""The traffic between the functions of running slices, on which a flow solver for slices can train."""

import numpy as np

from slicewave.api.placement import DEFAULT_SOLVER, SOLVERS
from slicewave.api.placement_problem import PlacementProblem
from slicewave.core.errors import InputError
from slicewave.grooming.flows import Flow, Flows
from slicewave.jit.rng import derive_seed
from slicewave.simulation.slice_simulator import SliceSimulator


def sample_slice_traffic(problem: PlacementProblem, sample_count: int, seed: int) -> list[Flows]:
    """Place a trace on lightpaths, and return the flows of the running slices at evenly spaced arrivals.

    The trace is not the one that `place` generates from `seed`, which can therefore test a model. Each
    virtual link is one unprotected flow, with the higher of its two directions' rates in each period.

    Args:
        problem: A problem on lightpaths.
        sample_count: The maximum number of samples. One in which no slice needs a lightpath is left out.
        seed: Seeds the trace and the placement solver.

    Raises:
        InputError: No sample has a flow.
    """
    requests = list(problem.trace(derive_seed(seed, "training")))
    simulator = SliceSimulator(problem.create_state(seed), SOLVERS.build_solver(DEFAULT_SOLVER, seed=seed))
    samples = []
    for indices in np.array_split(np.arange(len(requests)), min(sample_count, len(requests))):
        simulator.simulate_batch([requests[index] for index in indices])
        flows = [_merge_directions(carried.flow) for carried in simulator.state.optical.flows.values()]
        if flows:
            samples.append(Flows.from_flows(flows))
    if not samples:
        raise InputError("no slice of the scenario needs a lightpath; give flow files to train on")
    return samples


def _merge_directions(flow: Flow) -> Flow:
    gbps = np.maximum(flow.gbps, flow.reverse_gbps or flow.gbps).tolist()
    return Flow(flow.id, flow.source, flow.target, gbps, flow.max_latency_us)
