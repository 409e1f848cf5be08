"""The entry points of "slicewave/Grooming-v0": they load the inputs, and construct the environments."""

from typing import Any

from slicewave.api.grooming_training import load_training_days
from slicewave.core.seeds import FIRST_TRAINING_SEED
from slicewave.environments.grooming import GroomingEnv
from slicewave.environments.grooming_vector import GroomingVectorEnv
from slicewave.environments.vector import pop_vector_options
from slicewave.learning.admire.settings import TuningSettings


def make_grooming_env(
    scenario: Any = "admire9",
    flows: Any = None,
    *,
    seed: int = 0,
    unit: str | None = None,
    observation: str = "full",
    render_mode: str | None = None,
    training: bool = False,
    **settings: Any,
) -> GroomingEnv:
    """Create the grooming environment from the keyword arguments of `gymnasium.make`.

    Args:
        scenario: A scenario, or a topology in any form.
        flows: A day of traffic, or a list of days, as files or objects. By default, the scenario's.
        seed: Seeds what the scenario generates.
        unit: The unit of demands in files that do not state one.
        observation: "full" for each wavelength and period, or "compact" for three features per fibre.
        render_mode: "ansi" or "rgb_array".
        training: Whether to generate days of the scenario's flows that no command or study uses.
        **settings: `objective`, `days`, the values of any edge weight, and the network options and rules of
            `groom`.

    Returns:
        The environment, without wrappers.

    Raises:
        InputError: An input or a setting is invalid.
    """
    first_day = FIRST_TRAINING_SEED if training else 0
    days, parsed_settings = load_training_days(
        scenario, flows, TuningSettings, settings, seed, unit, first_day=first_day
    )
    return GroomingEnv(days, parsed_settings, observation, render_mode)


def make_grooming_vector_env(**options: Any) -> GroomingVectorEnv:
    """Create a vector of grooming environments from the keyword arguments of `gymnasium.make_vec`.

    Args:
        **options: Those of `make_grooming_env` and the `VectorOptions`. `training` is true by default.

    Returns:
        The vector environment.

    Raises:
        InputError: An input or a setting is invalid.
    """
    vector_options = pop_vector_options(options)
    return GroomingVectorEnv(make_grooming_env(**options), vector_options)
