"""Measure the CPU time of a step in the environments: as vectors beside single ones, and on large inputs.

python benchmarks/environments.py [vector] [first-fit] [single]
"""

import sys
import time
import tracemalloc

import gymnasium
import networkx as nx
import numpy as np
from measurement import print_header, print_row
from routing import load_nsfnet_case
from routing_cases import build_dedicated_case, equip_topology
from routing_plain import measure_first_fit

import slicewave as sw
import slicewave.environments

NODE_COUNT = 100
WAVELENGTH_COUNT = 16
FLOW_COUNT = 1_000
PERIOD_COUNTS = {"a day in hours": 24, "a week in five-minute periods": 7 * 24 * 12}

ENV_COUNT = 256
SINGLE_STEP_COUNT = 10_000
# The name of each row, its environment, its observations, its arguments, and the steps of its vector.
VECTOR_CASES = [
    ("Routing, `nsfnet`, `k=5`", "Routing", ("compact", "full"), {}, 10_000),
    ("Routing, the same in episodes of 1,000 flows", "Routing", ("compact",), {"count": 1_000}, 2_000),
    ("Routing, with grooming", "Routing", ("compact",), {"count": 2_000, "dedicated": False}, 2_000),
    ("Placement, `bteurope`", "Placement", ("flat", "graph"), {"count": 200}, 1_500),
    ("Placement, `wx100`", "Placement", ("flat", "graph"), {"scenario": "wx100", "count": 200}, 1_500),
    ("Placement, `5g`", "Placement", ("flat-extended",), {"scenario": "5g", "count": 200}, 1_500),
    ("Grooming, `admire9`", "Grooming", ("compact", "full"), {}, 1_000),
]
HELD_OUT_NETWORK = "sndlib/janos-us"  # no kernel was tuned on it
HELD_OUT_ERLANG = 165  # `ksp-ff` then blocks about 2%
EPISODE_LENGTH = 10_000
PLAIN_PATH_COUNT = 50
PLAIN_FLOW_COUNT = 100_000


def choose_actions(name, masks, rng):
    """Return the first allowed action for routing, and otherwise a random allowed one."""
    return (masks if name == "Routing" else masks * rng.random(masks.shape)).argmax(axis=-1)


def measure_single_steps_per_second(name, options):
    """Return the steps per CPU second of one environment, including resets but not the policy."""
    env = gymnasium.make(f"slicewave/{name}-v0", **options)
    env.reset(seed=0)
    env.step(env.unwrapped.action_masks().argmax())  # loads the kernels
    rng = np.random.default_rng(0)
    seconds = 0
    is_over = True
    for _ in range(SINGLE_STEP_COUNT):
        if is_over:
            seconds += measure_call(env.reset)[1]
        action = choose_actions(name, env.unwrapped.action_masks(), rng)
        (_, _, is_terminated, is_truncated, _), step_seconds = measure_call(env.step, action)
        seconds += step_seconds
        is_over = is_terminated or is_truncated
    return SINGLE_STEP_COUNT / seconds


def measure_vector_steps_per_second(name, options, step_count):
    """Return the same for a vector. A step that only resets a sub-environment is timed, but not counted."""
    envs = gymnasium.make_vec(f"slicewave/{name}-v0", ENV_COUNT, **options)
    envs.reset(seed=0)  # loads the kernels
    rng = np.random.default_rng(0)
    (_, info), seconds = measure_call(envs.reset)
    decision_count = 0
    is_over = np.zeros(ENV_COUNT, bool)
    for _ in range(step_count):
        decision_count += np.count_nonzero(~is_over)
        actions = choose_actions(name, info["action_mask"], rng)
        (_, _, terminations, truncations, info), step_seconds = measure_call(envs.step, actions)
        seconds += step_seconds
        is_over = terminations | truncations
    return decision_count / seconds


def measure_call(function, *arguments):
    """Return the result of a call, and its CPU seconds."""
    start = time.thread_time()
    result = function(*arguments)
    return result, time.thread_time() - start


def print_vector_table():
    print_header("Environment", "Observation", "Single, steps/s", f"Vector of {ENV_COUNT}, steps/s", "Ratio")
    for title, name, observations, arguments, step_count in VECTOR_CASES:
        for observation in observations:
            options = arguments | {"observation": observation}
            single_rate = measure_single_steps_per_second(name, options)
            vector_rate = measure_vector_steps_per_second(name, options, step_count)
            rates = (f"{round(rate, -3):,.0f}" for rate in (single_rate, vector_rate))
            print_row(title, f"`{observation}`", *rates, f"{vector_rate / single_rate:.0f}")


def print_first_fit_table():
    """Compare the steps of the routing vector with the flows that a plain first-fit solver decides."""
    print_header("Network", "Vector, steps/s", "Plain run, flows/s", "Ratio", "Its decisions alone", "Ratio")
    held_out_case = build_dedicated_case(equip_topology(sw.read_topology(HELD_OUT_NETWORK), 100))
    cases = {"nsfnet": load_nsfnet_case(), HELD_OUT_NETWORK: held_out_case.with_erlang(HELD_OUT_ERLANG)}
    for name, case in cases.items():
        options = {
            "scenario": case.topology,
            "flows": case.traffic,
            "rules": case.rules,
            "observation": "compact",
            "count": EPISODE_LENGTH,
        }
        vector_rate = measure_vector_steps_per_second("Routing", options, EPISODE_LENGTH)
        cells = [f"{round(vector_rate, -3):,.0f}"]
        for plain_rate in measure_first_fit(case, PLAIN_PATH_COUNT, PLAIN_FLOW_COUNT)[:2]:
            cells += [f"{round(plain_rate, -3):,.0f}", f"{vector_rate / plain_rate:.0f}"]
        print_row(f"`{name}`", *cells)


def measure_step_microseconds(env, step_count):
    """Return the mean time of `step` under a random masked policy, in the fastest of three episodes."""
    episode_seconds = []
    for seed in range(3):
        env.reset(seed=seed)
        rng = np.random.default_rng(seed)
        seconds = 0
        for _ in range(step_count):
            action = rng.choice(np.flatnonzero(env.unwrapped.action_masks()))
            seconds += measure_call(env.step, action)[1]
        episode_seconds.append(seconds)
    return 1e6 * min(episode_seconds) / step_count


def measure_step_megabytes(env):
    """Return the peak memory that the first step allocates."""
    env.reset(seed=0)
    tracemalloc.start()
    env.step(env.unwrapped.action_masks().argmax())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e6


def print_measurements(name, observation, env, step_count):
    microseconds = measure_step_microseconds(env, step_count)
    print_row(name, f"`{observation}`", f"{microseconds:,.0f}", f"{measure_step_megabytes(env):,.2f}")


def print_single_table():
    print_header("Environment", "Observation", "Per step, µs", "Allocated, MB")
    for observation in ("flat", "graph"):
        env = gymnasium.make("slicewave/Placement-v0", observation=observation)
        print_measurements("Placement, `bteurope`", observation, env, 3_000)
    graph = nx.connected_watts_strogatz_graph(NODE_COUNT, 4, 0.3, seed=0)
    topology = sw.Topology.from_networkx(graph).with_capacities(
        wavelengths=WAVELENGTH_COUNT, wavelength_gbps=10, length_km=20
    )
    for name, periods in PERIOD_COUNTS.items():
        flows = sw.Tidal(flows=FLOW_COUNT, periods=periods).generate(topology)
        for observation, step_count in (("compact", FLOW_COUNT), ("full", 12_000 // periods)):
            env = gymnasium.make(
                "slicewave/Grooming-v0", scenario=topology, flows=flows, observation=observation
            )
            print_measurements(f"Grooming, {NODE_COUNT} nodes, {name}", observation, env, step_count)


TABLES = {"vector": print_vector_table, "first-fit": print_first_fit_table, "single": print_single_table}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
        print()
