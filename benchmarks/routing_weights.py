"""Learn the default settings of `lookahead` by evolution strategies (Salimans et al., 2017).

python benchmarks/routing_weights.py dedicated|groomed [STEPS]

NSFNET (SNDlib's nobel-us), COST239 and USNET (janos-us) are held out. Two opposite perturbations of the
weights are simulated on the same trace, and the weights' logarithms move towards the one that blocks less.
The last line of output has the defaults. Run `dedicated` first, since `groomed` uses its slot costs.
"""

import sys

import numpy as np
from routing_cases import (
    FLEXIBLE_MODES,
    build_dedicated_case,
    build_groomed_case,
    equip_topology,
    generate_backbone,
)

import slicewave as sw
from slicewave.grooming.dynamic.solvers import Lookahead, LookaheadSettings

# Round values near those to which a longer run converges. The other settings trade time for blocking.
INITIAL_WEIGHTS = {
    "dedicated": {
        "crowding": 40,
        "steepness": 1,
        "neighbour": 5,
        "sliver": 15,
        "height": 1,
        "room": 20,
        "room_floor": 6,
        "room_power": 0.3,
        "room_bend": 0.5,
    },
    "groomed": {
        "shared_crowding": 3,
        "shared_steepness": 6,
        "transceiver": 30,
        "transceiver_steepness": 3,
        "unused": 0.05,
        "unused_bypass": 0.2,
        "ridden_bypass": 0.5,
        "rise": 5,
        "gap": 0.3,
        "lightpath": 0.05,
    },
}
SNDLIB_NETWORKS = ("polska", "nobel-germany", "pdh", "abilene")
DEFAULT_STEP_COUNT = 40
PAIRS_PER_STEP = 12
PERTURBATION_SIZE = 0.45  # in the logarithm of each weight
LEARNING_RATE = 0.08
BLOCKING_OFFSET = 1e-3  # keeps the logarithm of a blocking probability finite


def create_solver(**weights):
    return Lookahead(LookaheadSettings(exhaustive=False, **weights))


def generate_training_cases(kind):
    rng = np.random.default_rng(0)
    networks = [sw.read_topology(f"sndlib/{name}") for name in SNDLIB_NETWORKS]
    networks += [generate_backbone(int(rng.integers(10, 18)), rng.uniform(3, 4.8), seed) for seed in range(8)]
    for index, network in enumerate(networks):
        if kind == "groomed":
            topology = equip_topology(network, int(rng.integers(3, 9)), 200)
            if index % 3 == 1:
                slots = topology.wavelengths
                topology = equip_topology(topology, slots, transceivers=slots * 2 // 3)
            case = build_groomed_case(topology, one_way=index % 2 == 0)
            yield case.with_target_blocking(0.025, create_solver())
        else:
            is_fixed_grid = index == 7
            slots = 32 if is_fixed_grid else int(rng.integers(70, 128))
            topology = equip_topology(network, slots, rng.uniform(500, 1300))
            modes = () if is_fixed_grid else FLEXIBLE_MODES
            yield build_dedicated_case(topology, one_way=index % 4 != 1, modes=modes).with_target_blocking(
                0.035
            )


def learn_weights(kind, step_count):
    """After each step, print the mean blocking probability, and the weights averaged over the last third."""
    names = list(INITIAL_WEIGHTS[kind])
    cases = list(generate_training_cases(kind))
    rng = np.random.default_rng(1)
    log_weights = np.log(list(INITIAL_WEIGHTS[kind].values()))
    history = []
    for step in range(step_count):
        gradient = np.zeros(len(names))
        losses = np.zeros((PAIRS_PER_STEP, 2))
        for pair in range(PAIRS_PER_STEP):
            case = cases[pair % len(cases)]
            direction = rng.choice([-1.0, 1.0], len(names))
            trace = case.generate_trace(1 + step * PAIRS_PER_STEP + pair, 2)
            for column, sign in enumerate((1, -1)):
                weights = np.exp(log_weights + sign * PERTURBATION_SIZE * direction)
                solver = create_solver(**dict(zip(names, weights, strict=True)))
                losses[pair, column] = np.log(case.measure_blocking(solver, trace) + BLOCKING_OFFSET)
            gradient += (losses[pair, 0] - losses[pair, 1]) * direction
        log_weights -= LEARNING_RATE * gradient / np.linalg.norm(np.diff(losses))
        history.append(log_weights.copy())
        averaged_weights = np.exp(np.mean(history[len(history) * 2 // 3 :], axis=0))
        blocking = np.exp(losses.mean()) - BLOCKING_OFFSET
        settings = (f"{name}={weight:.2g}" for name, weight in zip(names, averaged_weights, strict=True))
        print(step, f"{blocking:.4f}", *settings, flush=True)


if __name__ == "__main__":
    learn_weights(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else DEFAULT_STEP_COUNT)
