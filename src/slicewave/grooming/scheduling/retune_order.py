"""Which retunes must precede which, because one lightpath takes the old slots of another."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from slicewave.grooming.plan import Lightpath
from slicewave.grooming.rules import Rules


def find_earlier_retunes(
    before_retune: Mapping[Lightpath, Lightpath], rules: Rules
) -> dict[Lightpath, set[Lightpath]]:
    """Return, for each lightpath that is to be retuned, the others whose slots it needs. All are as before.

    Args:
        before_retune: Each retuned lightpath as it was, by its form in the new plan.
        rules: Gives the widths of the modes, and whether lightpaths are one-way.
    """
    widths: dict[str | None, int] = defaultdict(lambda: 1, {mode.name: mode.slots for mode in rules.modes})

    def iter_channels(lightpath: Lightpath) -> Iterator[tuple[str, str, int]]:
        for link_id, tail_id in zip(lightpath.links, lightpath.path, strict=False):
            for slot in range(lightpath.wavelength, lightpath.wavelength + widths[lightpath.mode]):
                yield link_id, tail_id if rules.one_way else "", slot

    occupants = {channel: old for old in before_retune.values() for channel in iter_channels(old)}
    return {
        old: {occupants.get(channel, old) for channel in iter_channels(new)} - {old}
        for new, old in before_retune.items()
    }
