"""The user's home folder may be read-only or missing, as it often is in a container or on a compute node."""

import os
from pathlib import Path

# The variable that moves each library's downloads, and the folder that it uses under ~/.cache otherwise.
DOWNLOAD_FOLDERS = {"HF_HOME": "huggingface", "TORCH_HOME": "torch"}


def in_home(name: str) -> Path:
    """Return the path of `name` in the home folder. For an account without a home, nothing can exist at that path."""
    try:
        return Path.home() / name
    except RuntimeError:
        return Path(os.devnull) / name


def is_readable_file(path: Path) -> bool:
    """Tell whether there is a file to read. Unlike `Path.is_file`, this does not raise in a closed folder."""
    return os.access(path, os.R_OK) and path.is_file()


def is_writable_folder(path: Path) -> bool:
    """Tell whether files can be made in a folder, which need not exist yet."""
    nearest = next(folder for folder in (path, *path.absolute().parents) if os.access(folder, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def redirect_downloads() -> None:
    """Send pretrained weights to `KNEETUNE_CACHE`, where their libraries' own caches cannot be written.

    The Hugging Face hub reads its variable once, so this must be called before timm is imported.
    """
    cache = os.environ.get("KNEETUNE_CACHE")
    if not cache:
        return
    usual_cache = Path(os.environ.get("XDG_CACHE_HOME") or in_home(".cache"))
    for variable, name in DOWNLOAD_FOLDERS.items():
        if variable not in os.environ and not is_writable_folder(usual_cache / name):
            os.environ[variable] = str(Path(cache, "downloads", name))
