"""Sets of small integers as arrays of 64-bit words. A run is a sequence of consecutive members."""

import numpy as np

from slicewave.jit import BoolArray, IntArray, WordArray, inline, to_int64, to_uint64, trailing_zeros
from slicewave.jit.popcount import count_ones

_WORD_BITS = 64
_ONE = np.uint64(1)
_ALL_ONES = np.uint64(2**_WORD_BITS - 1)


def pack_flags(flags: BoolArray) -> WordArray:
    """Return one bitset for each row of the two-dimensional array `flags`."""
    padded = np.pad(flags, ((0, 0), (0, -flags.shape[1] % _WORD_BITS)))
    words = np.packbits(padded, axis=1, bitorder="little").ravel().view("<u8").astype(np.uint64)
    return words.reshape(len(flags), padded.shape[1] // _WORD_BITS)


@inline
def get_word_index(member: int) -> int:
    """Return the index of the word that contains the bit of `member`."""
    return member >> 6


@inline
def has_bit(bits: WordArray, member: int) -> bool:
    """Return whether `member` is in `bits`."""
    return bits[member >> 6] >> np.uint64(member & 63) & _ONE != 0


@inline
def set_run(bits: WordArray, first: int, width: int, present: bool) -> None:
    """Add the `width` consecutive members from `first` if `present` is true, or else remove them."""
    while width:
        word = first >> 6
        count = min(width, _WORD_BITS - (first & 63))
        mask = _ALL_ONES >> np.uint64(_WORD_BITS - count) << np.uint64(first & 63)
        bits[word] = bits[word] | mask if present else bits[word] & ~mask
        first += count
        width -= count


@inline
def set_all(bits: WordArray, present: bool) -> None:
    """Set every bit of `bits` to `present`."""
    for word in range(len(bits)):
        bits[word] = _ALL_ONES if present else np.uint64(0)


@inline
def copy_bits(bits: WordArray, other: WordArray) -> None:
    """Overwrite `bits` with `other`."""
    for word in range(len(bits)):
        bits[word] = other[word]


@inline
def union_update(bits: WordArray, other: WordArray) -> None:
    """Add the members of `other` to `bits`."""
    for word in range(len(bits)):
        bits[word] |= other[word]


@inline
def intersection_update(bits: WordArray, other: WordArray) -> bool:
    """Keep only the members of `bits` that are in `other`, and return whether any remain."""
    remaining = np.uint64(0)
    for word in range(len(bits)):
        bits[word] &= other[word]
        remaining |= bits[word]
    return remaining != 0


@inline
def difference_update(bits: WordArray, other: WordArray) -> bool:
    """Remove the members of `other` from `bits`, and return whether any remain."""
    remaining = np.uint64(0)
    for word in range(len(bits)):
        bits[word] &= ~other[word]
        remaining |= bits[word]
    return remaining != 0


@inline
def has_overlap(bits: WordArray, other: WordArray) -> bool:
    """Return whether `bits` and `other` have a common member."""
    common = np.uint64(0)
    for word in range(len(bits)):
        common |= bits[word] & other[word]
    return common != 0


@inline
def keep_run_starts(bits: WordArray, width: int) -> None:
    """Keep only the members from which at least `width` consecutive integers are members."""
    following_count = 0
    for word in range(len(bits) - 1, -1, -1):
        starts, following_count = find_run_starts(bits[word], width, following_count)
        bits[word] = starts


@inline
def find_run_starts(members: np.uint64, width: int, following_count: int) -> tuple[np.uint64, int]:
    """Return the bits of the word `members` at which a run of `width` members starts, without branches.

    A run may continue into the `following_count` consecutive members that start at the next word. The second
    result is that count for the word below, so callers go from the highest word to the lowest.
    """
    excluded = ~members
    remaining_width = min(width, _WORD_BITS)
    for _ in range(6):  # halves 64 down to 1
        shift = remaining_width >> 1
        excluded |= excluded >> to_uint64(shift)
        remaining_width -= shift
    overflow_count = max(width - 1 - following_count, 0)  # the highest bits, whose runs would be too short
    fitting_bits = _ALL_ONES >> to_uint64(overflow_count) if overflow_count < _WORD_BITS else np.uint64(0)
    lowest_run_length = to_int64(trailing_zeros(~members)) + following_count * (members == _ALL_ONES)
    return ~excluded & fitting_bits, lowest_run_length


@inline
def keep_run_ends(bits: WordArray) -> None:
    """Keep only the first and the last member of each run."""
    carry = np.uint64(0)
    for word in range(len(bits)):
        current = bits[word]
        following = bits[word + 1] if word + 1 < len(bits) else np.uint64(0)
        has_both_neighbours = (current << _ONE | carry) & join_words(current, following, 1)
        bits[word] = current & ~has_both_neighbours
        carry = current >> np.uint64(_WORD_BITS - 1)


@inline
def find_lowest(bits: WordArray) -> int:
    """Return the lowest member, or -1 if `bits` is empty."""
    for word in range(len(bits)):
        if bits[word]:
            return word * _WORD_BITS + trailing_zeros(bits[word])
    return -1


@inline
def list_members(bits: WordArray, out: IntArray) -> int:
    """Write the members to `out` in ascending order, and return their number."""
    count = 0
    for word in range(len(bits)):
        remaining = bits[word]
        while remaining:
            out[count] = word * _WORD_BITS + trailing_zeros(remaining)
            remaining &= remaining - _ONE
            count += 1
    return count


@inline
def count_members(bits: WordArray) -> int:
    """Return the number of members of `bits`."""
    count = 0
    for word in range(len(bits)):
        count += count_ones(bits[word])
    return count


@inline
def extract_window(bits: WordArray, first: int) -> int:
    """Return the 64 bits from position `first` upwards as one integer. `first` may be negative."""
    word = get_word_index(first)
    low = bits[word] if word >= 0 else np.uint64(0)
    high = bits[word + 1] if word + 1 < len(bits) else np.uint64(0)
    return np.int64(join_words(low, high, first))  # type: ignore[return-value]


@inline
def join_words(low: np.uint64, high: np.uint64, first: int) -> np.uint64:
    """Return the 64 bits from position `first`, given the word `low` that contains it and the next word."""
    shift = np.uint64(first & 63)
    return low >> shift | high << _ONE << (np.uint64(_WORD_BITS - 1) - shift)
