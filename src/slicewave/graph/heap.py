"""A binary min-heap for kernels. Among equal keys, the largest item comes first."""

from slicewave.jit import inline
from slicewave.jit.records import Record, Table


class HeapEntry(Record):
    key: float
    item: int


@inline
def _has_priority(key: float, item: int, other: HeapEntry) -> bool:
    return key < other.key or (key == other.key and item > other.item)


@inline
def heap_push(heap: Table[HeapEntry], size: int, key: float, item: int) -> int:
    """Insert `item` into a heap of `size` entries, and return the new size."""
    index = size
    while index and _has_priority(key, item, heap[(index - 1) >> 1]):
        parent = (index - 1) >> 1
        heap[index] = heap[parent]
        index = parent
    heap[index].key = key
    heap[index].item = item
    return size + 1


@inline
def heap_pop(heap: Table[HeapEntry], size: int) -> int:
    """Remove `heap[0]` from a heap of `size` entries, and return the new size."""
    size -= 1
    key = heap[size].key
    item = heap[size].item
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        # Adding the condition selects the right child without an unpredictable branch.
        child += child + 1 < size and _has_priority(heap[child + 1].key, heap[child + 1].item, heap[child])
        if _has_priority(key, item, heap[child]):
            break
        heap[index] = heap[child]
        index = child
    heap[index].key = key
    heap[index].item = item
    return size
