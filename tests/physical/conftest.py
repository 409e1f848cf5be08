from functools import cache

import pytest


@pytest.fixture(scope="package", autouse=True)
def _reuse_yang_context():
    """Parse GNPy's YANG models once. GNPy does so for each document, which is most of these tests' time."""
    try:
        from gnpy.tools import yang_convert_utils
    except ModuleNotFoundError:  # on Python 3.13, where the tests that need it are skipped
        yield
        return
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(yang_convert_utils, "_create_context", cache(yang_convert_utils._create_context))
        yield
