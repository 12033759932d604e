"""The cache: prepared images, starting weights and the demo, each built once."""

import os
from collections.abc import Callable
from pathlib import Path

from kneetune.files import replacing


def cache_root() -> Path:
    """Where prepared images and weights live. It holds patient data, so it is created private."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kneetune"
    root = Path(os.environ.get("KNEETUNE_CACHE") or default).expanduser().absolute()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The cache entry `name`, built by `build(path)` unless it exists. One process builds; others wait."""
    from filelock import FileLock  # slow to import, and `--help` does not need it

    path = cache_root() / name
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():
                with replacing(path) as draft:
                    build(draft)
    return path
