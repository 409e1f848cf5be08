"""Slicewave places network slices and grooms IP traffic onto wavelengths.

The public names are listed in __init__.pyi. Each loads on first use, so that importing the package loads
neither Numba nor JAX.
"""

import sys

import lazy_loader

from slicewave.core.providers import bind_provider
from slicewave.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

bind_provider("read_graph", "slicewave:read_topology")
bind_provider("list_result_files", "slicewave.formats.migrations.summaries:list_result_files")

if "gymnasium" in sys.modules:
    import slicewave.environments  # noqa: F401  (registers the environments)
