"""Ray needs a temporary folder with a short path, as it keeps its sockets there.

A socket's path may have about a hundred bytes, and Ray adds three quarters of that to the folder that it is given.
`clusters/node.sh` does the same for a launched cluster's nodes.
"""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kneetune.errors import UserError
from kneetune.home import is_writable_folder

LONGEST_BYTES = 26
SHORT_PLACES = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))


@contextmanager
def short_temporary_folder() -> Iterator[Path]:
    """Yield a short path to a new, private folder, and remove the folder afterwards.

    The folder lies where the user wants temporary files. If its own path is too long, the short one is a link to it.
    """
    with tempfile.TemporaryDirectory(prefix="kneetune-", dir=_parent(), ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        if len(os.fsencode(folder)) <= LONGEST_BYTES:
            yield folder
            return
        link = _short_link_to(folder)
        try:
            yield link
        finally:
            link.unlink(missing_ok=True)


def _parent() -> Path:
    """Return the folder that the user chose for Ray's temporary files, or else the one for everybody's."""
    chosen = os.environ.get("RAY_TMPDIR")
    if not chosen:
        return Path(tempfile.gettempdir())
    if not is_writable_folder(Path(chosen)):
        raise UserError(f"RAY_TMPDIR: {chosen} is not a folder that can be written to")
    Path(chosen).mkdir(parents=True, exist_ok=True)
    return Path(chosen)


def _short_link_to(folder: Path) -> Path:
    for place in SHORT_PLACES:
        link = place / f"kneetune-{secrets.token_hex(4)}"
        try:
            link.symlink_to(folder)
        except OSError:
            continue
        return link
    places = ", ".join(map(str, SHORT_PLACES))
    raise UserError(
        f"{folder.parent}: is too long a path for Ray's sockets, and none of {places} can take a link to it; "
        "set RAY_TMPDIR to a folder with a short path"
    )
