"""Loading or generating the bearer token that clients must send."""

import os
import re
import secrets
from pathlib import Path

from slicewave.core.errors import InputError
from slicewave.core.output_directory import atomic_file

_ENVIRONMENT_VARIABLE = "SLICEWAVE_TOKEN"
_GROUP_AND_OTHER_PERMISSIONS = 0o077


def load_token(state_path: Path) -> tuple[str, str]:
    """Return the token, and the name of the variable or file that it came from.

    The token is $SLICEWAVE_TOKEN if that is set. Otherwise it is in a private file next to `state_path`,
    which is generated on first use.

    Raises:
        InputError: The token is malformed, or other users have access to its file.
    """
    if _ENVIRONMENT_VARIABLE in os.environ:
        token = _parse_token(os.environ[_ENVIRONMENT_VARIABLE], _ENVIRONMENT_VARIABLE)
        return token, f"${_ENVIRONMENT_VARIABLE}"
    path = Path(f"{state_path}.token")
    if not path.exists():
        _write_new_token(path)
    if os.name == "posix" and path.stat().st_mode & _GROUP_AND_OTHER_PERMISSIONS:
        raise InputError(
            f"{path}: other users have access to this file; delete it to get a new token, or chmod it to 600"
        )
    return _parse_token(path.read_text(encoding="latin-1"), str(path)), str(path)


def _write_new_token(path: Path) -> None:
    with atomic_file(path) as staged_path, staged_path.open("w", encoding="ascii") as file:
        staged_path.chmod(0o600)
        print(secrets.token_urlsafe(32), file=file, flush=True)
        os.fsync(file.fileno())


def _parse_token(text: str, location: str) -> str:
    token = text.strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{location}: the token must be one word of printable ASCII; correct it, or remove it to have "
            "a token generated"
        )
    return token
