"""Pseudonyms stand in for DICOM PatientIDs in all that kneetune writes or shows."""

import hmac
import re
import secrets
from functools import cache
from pathlib import Path

from kneetune.cache import cache_root, locked
from kneetune.files import digest, replacing

KEY_ENTRY = "secrets/patient-key"
KEY_BYTES = 32
PSEUDONYM = re.compile(r"p[0-9a-f]{12}")


def pseudonym(patient_id: str) -> str:
    """Hash a PatientID. Hospital numbers are few enough to try one by one, so a secret of this machine is mixed in."""
    return "p" + hmac.digest(_key(cache_root()), patient_id.lower().encode(), "sha256").hex()[:12]


def key_digest() -> str:
    """Identify the secret, so that pseudonyms noted under an earlier one are never mixed with today's."""
    return digest(_key(cache_root()).hex())


@cache
def _key(root: Path) -> bytes:
    """Return the secret of the cache at `root`. It is read once, so it cannot change in the middle of a command."""
    with locked(KEY_ENTRY) as path:
        key = path.read_bytes() if path.is_file() else b""
        looks_random = len(key) == KEY_BYTES and len(set(key)) > KEY_BYTES // 2
        if not looks_random:  # missing, truncated or zeroed
            key = secrets.token_bytes(KEY_BYTES)
            with replacing(path) as draft:
                draft.write_bytes(key)
    return key
