"""A copy of a run folder in storage. Workers read checkpoints from it, and it outlives the driver's disk."""

import json
from pathlib import Path

from kneetune.files import replacing
from kneetune.runs.layout import WRITTEN
from kneetune.runs.storage import Place, Storage

RECORD = "record.json"


class Mirror:
    def __init__(self, folder: Path, storage: Storage, name: str) -> None:
        self.folder, self.storage, self.name = folder, storage, f"runs/{name}"
        self.scratch = f"scratch/{name}"  # where workers leave their checkpoints
        self.sizes = storage.sizes(self.name)
        self.pushed: dict[str, tuple[int, int]] = {}

    def place(self, path: Path) -> Place:
        return Place(f"{self.name}/{path.relative_to(self.folder)}", self.storage)

    def read(self, name: str) -> bytes | None:
        return self.storage.read(f"{self.name}/{name}") if name in self.sizes else None

    def pull(self) -> int:
        """Bring back the trials that have got further here than in the folder. Returns how many."""
        count = 0
        for name in (name for name in self.sizes if name.endswith(f"/{RECORD}")):
            own = self.folder / name
            if not own.exists() or _epochs(own.read_bytes()) < _epochs(self.read(name)):
                with replacing(own.parent) as draft:
                    self.storage.get(f"{self.name}/{Path(name).parent}", draft)
                count += 1
        return count

    def push(self, part: Path) -> None:
        """Make this part of the mirror equal the folder. As there, a record is written after what it names."""
        files = {str(file.relative_to(self.folder)): file for file in part.rglob("*") if file.is_file()}
        files = {name: file for name, file in files.items() if "/." not in f"/{name}" and name.split("/")[0] in WRITTEN}
        for name in sorted(files, key=lambda name: name.endswith(RECORD)):
            found = files[name].stat()
            stamp = found.st_size, found.st_mtime_ns
            # What a record in the mirror already names need not be sent again at a new start.
            if name not in self.pushed and self.sizes.get(name) == found.st_size and self._committed(name):
                self.pushed[name] = stamp
            if self.pushed.get(name) != stamp:
                self.storage.put(files[name], f"{self.name}/{name}")
                self.pushed[name], self.sizes[name] = stamp, found.st_size
        prefix = f"{part.relative_to(self.folder)}/".removeprefix("./")
        for name in [name for name in self.sizes if name.startswith(prefix) and name not in files]:
            gone = name if (self.folder / name).parent.exists() else str(Path(name).parent)
            self.storage.delete(f"{self.name}/{gone}")
            del self.sizes[name]
            self.pushed.pop(name, None)

    def _committed(self, name: str) -> bool:
        checkpoint = Path(name).parent
        record = self.read(str(checkpoint.parent / RECORD)) if checkpoint.name.startswith("epoch-") else None
        return record is not None and json.loads(record)["checkpoint"] == checkpoint.name


def _epochs(record: bytes | None) -> int:
    return len(json.loads(record or b"{}").get("epochs", []))
