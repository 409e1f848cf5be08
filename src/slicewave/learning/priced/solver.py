"""The `priced-search` solver: `search` with priced hosts and admission control."""

from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from slicewave.core.errors import InputError
from slicewave.jit import FloatArray, IntArray
from slicewave.learning.model_files import read_model
from slicewave.learning.priced.prices import (
    CONVEX_WEIGHTS,
    WEIGHT_COUNT,
    PriceContext,
    PriceWeights,
    compute_revenue_and_price,
    price_hosts,
)
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from slicewave.placement.solvers.search_space import SearchSpace
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.substrate_state import Outcome, PlacementState
from slicewave.quantities import UNIT

SHIPPED_MODEL = Path(__file__).with_name("priced-search.safetensors")

# The load is the higher of the CPU and the bandwidth utilisation.
MIN_ADMISSION_LOAD = 0.25  # up to this load, no price applies
MIN_HOST_PRICING_LOAD = 0.55  # up to this load, host prices only add hops, unless a running slice needs a hub
LOW_LOAD_EFFORT = (
    0.4  # the factor on `effort` without host prices; by default that gives the effort of `search`
)


class PricedSettings(SearchSettings):
    """The settings of `priced-search`."""

    effort: float = Field(2.5, gt=0, le=10_000)
    """The work budget per request on a loaded network, as a multiple of the default of `search`."""
    prices: Literal["learned", "convex"] = "learned"
    """Learned prices, or fixed convex ones."""
    model: Path | None = None
    """A model from `slicewave train`, to use instead of the shipped prices."""
    refuse: bool = True
    """Reject a feasible request if its price exceeds its revenue."""

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        if self.model and self.prices != "learned":
            raise ValueError("a model contains learned prices; remove either model or prices=convex")
        return self


class PricedSearch(Search):
    """`search` with learned prices on scarce resources. Under overload it rejects unprofitable requests.

    Args:
        settings: The solver's settings.
        seed: Seeds the search.
        weights: The weights of the price model. By default, `settings` selects them.
    """

    Settings = PricedSettings
    settings: PricedSettings

    def __init__(self, settings: PricedSettings, seed: int = 0, weights: FloatArray | None = None) -> None:
        super().__init__(settings, seed)
        if weights is None and settings.prices == "convex":
            weights = CONVEX_WEIGHTS
        elif weights is None:
            weights = read_weights(settings.model or SHIPPED_MODEL)
        self._weights = PriceWeights.from_vector(weights)
        self._get_base_context = lru_cache(1)(PriceContext.from_state)

    def place(self, state: PlacementState, request: Request) -> Outcome:
        outcome = super().place(state, request)
        if not (self.settings.refuse and isinstance(outcome, Placement)):
            return outcome
        if not _uses_admission_prices(state) or request.replaces is not None:
            return outcome
        revenue, price = compute_revenue_and_price(
            state.substrate, state.get_demand(request), self._build_context(state), self._weights, outcome
        )
        if request.value is not None:
            revenue = max(request.value * UNIT, 1)
        if price > revenue > 0:
            return Rejection(
                f"it fits, but would cost later requests {price / revenue:.2f} times what it earns"
            )
        return outcome

    def get_effort(self, state: PlacementState) -> float:
        return self.settings.effort * (1 if _uses_host_prices(state) else LOW_LOAD_EFFORT)

    def penalise_hosts(self, state: PlacementState, space: SearchSpace, nodes: IntArray) -> None:
        if not _uses_host_prices(state):
            super().penalise_hosts(state, space, nodes)
            return
        context = self._build_context(state)
        price_hosts(
            state.substrate, space.demand, context, self._weights, nodes, space.candidates, space.host_cost
        )

    def _build_context(self, state: PlacementState) -> PriceContext:
        return self._get_base_context(state).with_load(*state.compute_utilisation())


def _uses_admission_prices(state: PlacementState) -> bool:
    """Return whether `state` resembles the training data: loaded links, no prices, no confined functions."""
    if state.transport != "links":
        return False
    is_loaded = max(state.compute_utilisation()) > MIN_ADMISSION_LOAD
    return is_loaded and not (state.scarcity.confined_slice_count or state.prices.is_priced)


def _uses_host_prices(state: PlacementState) -> bool:
    if not _uses_admission_prices(state):
        return False
    return state.scarcity.hub_slice_count > 0 or max(state.compute_utilisation()) > MIN_HOST_PRICING_LOAD


def read_weights(path: Path) -> FloatArray:
    """Return the price weights in the model at `path`.

    Raises:
        InputError: `path` is not a valid model of `priced-search`.
    """
    weights = read_model(path, "priced-search").tensors.get("weights")
    if weights is None or weights.shape != (WEIGHT_COUNT,):
        raise InputError(f"{path}: the model is damaged; train it again")
    return weights
