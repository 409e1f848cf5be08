"""The check that the bandwidths of requests are comparable with each other and with link capacities.

A bandwidth with a unit is converted to Gbps, and a unitless one is not converted. A unitless bandwidth is
therefore comparable only with other unitless values, or with values that are written in Gbps.
"""

from collections.abc import Mapping

from slicewave.core.errors import InputError
from slicewave.formats.parsing.column_options import format_column_option
from slicewave.formats.parsing.units import normalise_rate_unit
from slicewave.network.topology import Topology


class BandwidthUnitChecker:
    """Checks the unit of each bandwidth in a request file. The unit of a unitless value is "".

    Args:
        topology: The network on which the requests are placed.
    """

    def __init__(self, topology: Topology) -> None:
        self._link_origin = topology.origin
        self._link_units = topology.bandwidth_units
        self._unitless_key: str | None = None
        self._request_units: set[str] = set()

    @property
    def has_unitless_bandwidth(self) -> bool:
        """Whether a request so far has had a bandwidth without a unit."""
        return self._unitless_key is not None

    def check_request(self, key_by_unit: Mapping[str, str]) -> None:
        """Check the bandwidths of one request.

        Args:
            key_by_unit: For each unit that the request uses, the JSON key of a bandwidth in that unit.

        Raises:
            InputError: If a bandwidth is not comparable with those of the links or of earlier requests.
        """
        for unit, key in key_by_unit.items():
            self._check_unit(unit, key)

    def _check_unit(self, unit: str, key: str) -> None:
        if unit:
            unit = normalise_rate_unit(unit)
            self._request_units.add(unit)
        else:
            self._unitless_key = key
        if unit and "" in self._link_units:
            option = _format_unit_option(self._link_units[""], unit)
            raise InputError(
                f"the requests give bandwidth in {unit}, but the links of {self._link_origin} "
                f"state no unit; state the links' unit, as in {option}"
            )
        if self._unitless_key is None:
            return
        for subject, units in (("other requests", self._request_units), ("the links", self._link_units)):
            if conflicting_units := set(units) - {"", "Gbps"}:
                other_unit = min(conflicting_units)
                option = _format_unit_option(self._unitless_key, other_unit)
                raise InputError(
                    f'"{self._unitless_key}" is given without a unit, but {subject} give bandwidth in '
                    f"{other_unit}; state its unit, as in {option}"
                )


def _format_unit_option(key: str, unit: str) -> str:
    return format_column_option(key, f"bandwidth_{unit.lower()}")
