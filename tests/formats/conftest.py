import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes under `tmp_path` and returns the path.

    Line endings are not translated.
    """

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
