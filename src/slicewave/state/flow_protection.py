"""The protection status of a carried flow."""

import re
from typing import NamedTuple

from slicewave.grooming.plan import Risk, Route

# Reasons are stored as text. These name a property of the topology, which no release changes.
_STRUCTURAL_REASON = re.compile("every route|any two routes|no route|its route leaves|its second home|site ")


class Protection(NamedTuple):
    """The backup of a carried flow that asks for protection, or the reason why it lacks one."""

    backup: Route = ()
    shared_risks: tuple[Risk, ...] = ()  # if there are any, `backup` is partial
    unprotected_reason: str | None = None  # None if `backup` is fully disjoint
    switched: bool = False  # the working route was the flow's backup until a failure

    @property
    def may_lack_capacity(self) -> bool:
        """Whether more free capacity may give the flow a better backup."""
        reason = self.unprotected_reason
        return reason is not None and ("capacity" in reason or not _STRUCTURAL_REASON.match(reason))


NO_PROTECTION = Protection()
