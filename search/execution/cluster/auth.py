"""Ray's token guards its dashboard and its jobs from the other accounts on a machine."""

import os
import secrets
from pathlib import Path

from kneetune.cache import cache_root
from kneetune.errors import DamagedFile, UserError
from kneetune.files import write_text
from kneetune.home import in_home, is_readable_file, is_writable_folder

TOKEN = "RAY_AUTH_TOKEN"  # Ray looks in this variable first,
TOKEN_PATH = "RAY_AUTH_TOKEN_PATH"  # then in the file that this one names,
USUAL_FILE = ".ray/auth_token"  # and then here, in the home folder


def own_token_variables() -> dict[str, str]:
    """Make sure that there is a token for a Ray on this machine, and return the variables that lead Ray to it."""
    if os.environ.get(TOKEN) or os.environ.get(TOKEN_PATH):
        check_token()
        return {}
    file = _own_token_file()
    if not _content(file):
        write_text(file, secrets.token_hex(32))
    if not _is_token(_content(file)):
        raise DamagedFile(file, "delete it, and a new token for Ray is made")
    return {TOKEN_PATH: str(file)}


def check_token() -> None:
    """Refuse a token file that Ray would stumble on. There need be none, as a cluster may ask for no token."""
    if os.environ.get(TOKEN):
        return
    if given := os.environ.get(TOKEN_PATH):
        if not _is_token(_content(Path(given))):
            raise UserError(f"{TOKEN_PATH}: {given} is missing or holds no token")
        return
    file = in_home(USUAL_FILE)
    if is_readable_file(file) and not _is_token(_content(file)):
        raise DamagedFile(file, "copy the cluster's token into it, from the same file on the head")


def token_hint() -> str:
    """Return a few words on how the user gets the token that the dashboard asks for."""
    if os.environ.get(TOKEN) or os.environ.get(TOKEN_PATH) or _own_token_file() == in_home(USUAL_FILE):
        return "`ray get-auth-token` prints its token"
    return f"its token is in {_own_token_file()}"


def _own_token_file() -> Path:
    """Return Ray's usual file if it holds a token or can be given one, and otherwise a file in the cache."""
    usual = in_home(USUAL_FILE)
    if _is_token(_content(usual)) or is_writable_folder(usual.parent):
        return usual
    return cache_root() / "ray" / "auth_token"


def _content(file: Path) -> bytes:
    return file.read_bytes().strip() if is_readable_file(file) else b""


def _is_token(content: bytes) -> bool:
    """Tell whether this can be sent in an HTTP header."""
    return bool(content) and content.isascii() and content.decode().isprintable()
