"""The maximum sizes of inputs. Each is well above realistic use, and is checked before any work starts."""

from slicewave.core.errors import InputError

# Files
MAX_FILE_BYTES = 512 * 2**20  # for a file that is loaded into memory; streamed traces have no limit
MAX_LINE_BYTES = 4 * 2**20  # for one record of a streamed trace
MAX_NESTING_DEPTH = 64
MAX_TABLE_ROWS = 10_000_000  # per CSV file
MAX_TABLE_COLUMNS = 20_000
MAX_TABLE_CELLS = 50_000_000  # per CSV file or workbook

# Topologies
MAX_NODES = 100_000
MAX_LINKS = 1_000_000
MAX_NODE_RESOURCES = 32
MAX_PRICE = 1_000_000  # of a node or link, so that the sum of prices along any path fits in 64 bits
MAX_WAVELENGTHS = 1_024

# Slice requests
MAX_FUNCTIONS = 200  # per request
MAX_VIRTUAL_LINKS = 2_000  # per request

# Transceivers and traffic
MAX_MODES = 64
MAX_LIGHTPATH_GBPS = 10**6
MAX_FLOWS = 1_000_000
MAX_PERIODS = 10_000
MAX_FLOW_PERIODS = 100_000_000  # flows × periods


def require_within_limit(count: int, limit: int, plural_noun: str, remedy: str = "split the input") -> None:
    """Check that `count` does not exceed `limit`.

    Args:
        count: The size of the input.
        limit: The maximum size.
        plural_noun: What is counted, such as "links".
        remedy: The end of the error message.

    Raises:
        InputError: If `count` exceeds `limit`.
    """
    if count > limit:
        raise InputError(f"{count:,} {plural_noun} are more than the limit of {limit:,}; {remedy}")
