"""Files of starting weights. A recipe names one by its digest, since no path may reach a record or an export."""

from pathlib import Path

from kneetune.errors import UserError
from kneetune.files import file_digest

PREFIX = "sha256:"


class WeightFiles:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # by the path as it was given
        self._paths: dict[str, Path] = {}  # by name

    def name(self, given: str, key: str = "trial.pretrained") -> str:
        """Return the name of the file that `key` gives. A name stands for itself, if its file is known."""
        if given.startswith(PREFIX):
            self.path(given)
            return given
        if given not in self.names:
            path = Path(given).expanduser()
            if not path.is_file():
                raise UserError(f"{key}: should be true, false or a weights file, and {path} is no file")
            self.names[given] = PREFIX + file_digest(path)
            self._paths[self.names[given]] = path
        return self.names[given]

    def path(self, name: str) -> Path:
        if name not in self._paths:
            raise UserError(f"this model started from a weights file ({name}); pass it as trial.pretrained=FILE")
        return self._paths[name]
