"""Errors for writes that run out of space. The operating system reports them without a path."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from os import PathLike

_REMEDIES = {
    errno.ENOSPC: "free space on that disk",
    errno.EDQUOT: "free space within the disk quota",
    errno.EFBIG: "raise the file size limit (ulimit -f)",
}


class DiskFullError(OSError):
    """A write ran out of space. `filename` is its destination, and `strerror` ends with a remedy."""


@contextmanager
def explain_full_disk(path: str | PathLike[str], alternative: str = "save to another disk") -> Iterator[None]:
    """Turn an out-of-space OSError in the block into a DiskFullError. The innermost block takes precedence.

    Args:
        path: The file or directory that the block writes to.
        alternative: A remedy that needs no more space at `path`.
    """
    try:
        yield
    except OSError as error:
        if isinstance(error, DiskFullError) or error.errno not in _REMEDIES:
            raise
        message = f"{os.strerror(error.errno)}; {_REMEDIES[error.errno]} and retry, or {alternative}"
        raise DiskFullError(error.errno, message, os.fspath(path)) from None


def explain_full_temporary_disk() -> AbstractContextManager[None]:
    """Return `explain_full_disk` for a block that writes to the system's temporary directory."""
    return explain_full_disk(tempfile.gettempdir(), "set TMPDIR to a directory on another disk")
