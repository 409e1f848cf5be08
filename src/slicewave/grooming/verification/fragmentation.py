"""The external fragmentation of the spectrum, as a mean over fibres and over time."""

from collections import Counter
from collections.abc import Sequence

_MAX_SAMPLES = 256  # trades the accuracy of the mean against the time to compute it


def compute_external_fragmentation(free_slot_mask: int) -> float:
    """Return 1 - (the largest free block) / (all free slots), or 0 if no slot is free."""
    if not free_slot_mask:
        return 0.0
    largest_block = max(f"{free_slot_mask:b}".split("0"))
    return 1 - len(largest_block) / free_slot_mask.bit_count()


class FragmentationSampler:
    """Samples the occupied slots at equal intervals from time 0. The interval doubles as the run goes on.

    Args:
        usable_slot_masks: For each fibre, the slots that exist and are not reserved.
        occupied_slot_masks: For each fibre, the occupied slots. The caller changes this list in place.

    Attributes:
        next_time: The time of the next sample. Before it changes slots at a later time, the caller must call
            `sample_before`.
    """

    def __init__(self, usable_slot_masks: Sequence[int], occupied_slot_masks: list[int]) -> None:
        self.next_time = 0
        self._usable_slot_masks = usable_slot_masks
        self._occupied_slot_masks = occupied_slot_masks
        self._interval = 1
        self._samples: list[list[int]] = []

    def sample_before(self, time: int) -> None:
        """Record the current slots for each remaining sample time that is earlier than `time`."""
        while time > _MAX_SAMPLES * self._interval:
            self._interval *= 2
            del self._samples[1::2]
        sample_count = -(-time // self._interval)
        self._samples += [self._occupied_slot_masks.copy()] * (sample_count - len(self._samples))
        self.next_time = len(self._samples) * self._interval

    def compute_mean(self, elapsed_time: int) -> float:
        """Return the mean until `elapsed_time` over the fibres with usable slots, or at 0 the current one."""
        self.sample_before(max(elapsed_time, 1))
        counts = Counter(
            usable & ~occupied
            for sample in self._samples
            for usable, occupied in zip(self._usable_slot_masks, sample, strict=True)
            if usable
        )
        total = sum(count * compute_external_fragmentation(mask) for mask, count in counts.items())
        return total / max(counts.total(), 1)
