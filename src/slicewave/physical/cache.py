"""The cache of physical layers between runs. An entry that cannot be read or written is only a miss."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import platformdirs

from slicewave.core.errors import InputError
from slicewave.network.physical_layer import PhysicalLayer
from slicewave.physical.library import get_gnpy_version
from slicewave.version import __version__

CACHE_VARIABLE = "SLICEWAVE_CACHE_DIR"

_MAX_ENTRIES = 200  # a backbone takes about 0.1 MB


def compute_digest(inputs: Any) -> str:
    """Return a hash of the JSON value `inputs`."""
    return hashlib.sha256(orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS)).hexdigest()


def read_layer(digest: str) -> PhysicalLayer | None:
    """Return the cached layer whose inputs have the hash `digest`, or None if there is no intact one."""
    with suppress(OSError, InputError, orjson.JSONDecodeError):
        checksum, _, content = _get_entry_path(digest).read_bytes().partition(b"\n")
        if checksum == _compute_checksum(digest, content):
            return PhysicalLayer.parse(orjson.loads(content))
    return None


def write_layer(layer: PhysicalLayer) -> None:
    """Store `layer` under its digest, and delete the oldest entries beyond `_MAX_ENTRIES`."""
    path = _get_entry_path(layer.digest)
    content = orjson.dumps(layer.model_dump(mode="json"))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=path.suffix, delete=False) as file:
            file.write(_compute_checksum(layer.digest, content) + b"\n" + content)
        Path(file.name).replace(path)
        entries = sorted(path.parent.glob(f"*{path.suffix}"), key=os.path.getmtime)
        for entry in entries[:-_MAX_ENTRIES]:
            entry.unlink()


def _compute_checksum(digest: str, content: bytes) -> bytes:
    return hashlib.sha256(digest.encode() + content).hexdigest().encode()


def _get_entry_path(digest: str) -> Path:
    """Return the file for `digest`. Its name also covers the code that computes the figures."""
    directory = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("slicewave"))
    sources = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return (
        directory / "physical" / f"{compute_digest([digest, get_gnpy_version(), __version__, sources])}.layer"
    )
