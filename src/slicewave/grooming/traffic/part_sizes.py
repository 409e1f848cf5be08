"""Strategies that choose the sizes of a flow's parts. Sizes and demands are in millionths of a Gbps."""

import heapq
from collections import Counter
from collections.abc import Callable
from itertools import accumulate, pairwise

from slicewave.grooming.traffic.part_prices import PRICE_DIGITS, PriceList

# Returns size -> number of parts. Their total covers the demand; the smallest part takes the remainder.
SizingStrategy = Callable[[PriceList, int], Counter[int]]

# The mix is optimised over this many times the largest size, and the rest of the demand takes the cheapest
# size. That is exact if the cheapest size is at most this many times the sizes' greatest common divisor.
_OPTIMISED_MULTIPLE = 8


def choose_cheapest_mix(price_list: PriceList, demand: int) -> Counter[int]:
    """Return the parts that cover `demand` at the lowest total price. Ties go to fewer parts.

    This is an unbounded covering knapsack. Mixes are enumerated in order of price, and one is extended only
    if it has more capacity than every cheaper mix.
    """
    bulk_size = price_list.get_cheapest_sizes()[-1]
    bulk_count = max(demand - _OPTIMISED_MULTIPLE * max(price_list.prices), 0) // bulk_size
    remainder = demand - bulk_count * bulk_size
    queue: list[tuple[float, int, int, tuple[int, ...]]] = [(0.0, 0, 0, ())]
    best_capacity = -1
    while True:
        price, part_count, negated_capacity, sizes = heapq.heappop(queue)
        capacity = -negated_capacity
        if capacity >= remainder:
            return Counter(sizes) + Counter({bulk_size: bulk_count})
        if capacity <= best_capacity:
            continue
        best_capacity = capacity
        for size, part_price in price_list.prices.items():
            total_price = round(price + part_price, PRICE_DIGITS)
            heapq.heappush(queue, (total_price, part_count + 1, -(capacity + size), (*sizes, size)))


def choose_cheapest_size(price_list: PriceList, demand: int) -> Counter[int]:
    """Return parts of the size with the lowest price per Gbps. The remainder can share a lightpath."""
    return _cover_demand(demand, price_list.get_cheapest_sizes()[-1])


def choose_refined_mix(price_list: PriceList, demand: int) -> Counter[int]:
    """Return parts that can be regrouped into those of `choose_cheapest_mix` or `choose_cheapest_size`."""
    bulk_size = price_list.get_cheapest_sizes()[-1]
    mix = choose_cheapest_mix(price_list, demand)
    bulk_count = min(mix.pop(bulk_size, 0), demand // bulk_size)
    remainder = demand - bulk_count * bulk_size
    boundaries = {*range(0, remainder, bulk_size), *accumulate(sorted(mix.elements(), reverse=True))}
    boundaries = {min(boundary, remainder) for boundary in boundaries} | {remainder}
    sizes = Counter(end - start for start, end in pairwise(sorted(boundaries)))
    return sizes + Counter({bulk_size: bulk_count})


def choose_size_up_to(max_size: int, price_list: PriceList, demand: int) -> Counter[int]:
    """Return parts of the largest usable size <= `max_size`, or else of the smallest usable size."""
    sizes = [size for size in price_list.prices if size <= max_size]
    return _cover_demand(demand, max(sizes, default=min(price_list.prices)))


def _cover_demand(demand: int, size: int) -> Counter[int]:
    part_count = (demand + size - 1) // size
    return Counter({size: part_count})
