"""A place that every node can reach: a shared folder, or a bucket."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pyarrow import fs

from kneetune.cache import cache_root, cached
from kneetune.errors import UserError
from kneetune.files import link_or_copy

# The cloud libraries ask metadata addresses for credentials. Only a cluster that is in that cloud unsets these.
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "GCE_METADATA_ROOT": "127.0.0.1:9"}
WHOLE = ".whole"  # beside a cache entry, once all its files are there


@dataclass(frozen=True)
class Storage:
    """Names are relative to its address. A file appears whole or not at all."""

    address: str

    @classmethod
    def at(cls, address: str) -> "Storage":
        scheme, found, _ = address.partition("://")
        if found and scheme.lower() not in ("s3", "gs"):
            raise UserError(f"storage: should be a folder, or start with s3:// or gs://, not {address!r}")
        return cls(address if found else str(Path(address).expanduser().absolute()))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Storage, (self.address,)  # an open connection would carry credentials

    @property
    def shared_folder(self) -> bool:
        return "://" not in self.address

    @cached_property
    def opened(self) -> tuple[fs.FileSystem, str]:
        if self.shared_folder:
            return fs.LocalFileSystem(), self.address
        for name, value in NO_METADATA.items():
            os.environ.setdefault(name, value)
        # Given a region, Arrow does not ask AWS for the bucket's, which another maker's server could not answer.
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        region = region or ("us-east-1" if os.environ.get("AWS_ENDPOINT_URL") else None)
        named = self.address.startswith("s3") and region and "?" not in self.address
        return fs.FileSystem.from_uri(f"{self.address}?region={region}" if named else self.address)

    def path(self, name: str) -> str:
        return f"{self.opened[1].rstrip('/')}/{name}"

    def check(self, name: str | None = None) -> str:
        """Write a small file, and return its name. Given another node's, first check that it can be seen."""
        try:
            if name and not self.exists(name):
                raise OSError("what the driver wrote there is not to be seen; is it shared?")
            name = f".checks/{secrets.token_hex(8)}"
            self._touch(name)
        except (OSError, ValueError) as error:
            raise UserError(f"storage: {self.address} cannot be used: {' '.join(str(error).split())[:300]}") from error
        return name

    def exists(self, name: str) -> bool:
        return self.opened[0].get_file_info(self.path(name)).type != fs.FileType.NotFound

    def sizes(self, name: str) -> dict[str, int]:
        """The files under a folder, by their names within it."""
        found = self.opened[0].get_file_info(fs.FileSelector(self.path(name), allow_not_found=True, recursive=True))
        return {item.path[len(self.path(name)) + 1 :]: item.size for item in found if item.is_file}

    def read(self, name: str) -> bytes:
        with self.opened[0].open_input_stream(self.path(name), compression=None) as file:
            return file.read()

    def put(self, file: Path, name: str) -> None:
        if not self.shared_folder:
            return fs.copy_files(str(file), self.path(name), destination_filesystem=self.opened[0], chunk_size=2**24)
        target = self._local(name)
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        try:
            link_or_copy(file, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        return None

    def get(self, name: str, target: Path) -> None:
        """Copy a file or a folder to this machine."""
        for inner in self.sizes(name) if self._is_folder(name) else [""]:
            source, file = self.path(f"{name}/{inner}".rstrip("/")), target / inner
            file.parent.mkdir(parents=True, exist_ok=True)
            if self.shared_folder:
                link_or_copy(source, file)
            else:
                fs.copy_files(source, str(file), source_filesystem=self.opened[0], chunk_size=2**24)

    def delete(self, name: str) -> None:
        system = self.opened[0]
        with suppress(FileNotFoundError):
            (system.delete_dir if self._is_folder(name) else system.delete_file)(self.path(name))

    def publish(self, entry: str) -> None:
        """Make one of this machine's cache entries available to the other nodes."""
        local, name = cache_root() / entry, f"cache/{entry}"
        if not self.exists(name + WHOLE):
            for file in sorted(local.rglob("*")) if local.is_dir() else [local]:
                self.put(file, name + str(file).removeprefix(str(local)))
            self._touch(name + WHOLE)

    def fetch(self, entry: str) -> None:
        cached(entry, lambda path: self.get(f"cache/{entry}", path))

    def make_folder(self, name: str) -> None:
        """In a shared folder. It will hold patient data, so what kneetune creates there is private."""
        Path(self.path(name.partition("/")[0])).mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(self.path(name)).mkdir(parents=True, exist_ok=True)

    def _is_folder(self, name: str) -> bool:
        return self.opened[0].get_file_info(self.path(name)).type == fs.FileType.Directory

    def _touch(self, name: str) -> None:
        if self.shared_folder:
            self._local(name)
        self.opened[0].open_output_stream(self.path(name)).close()

    def _local(self, name: str) -> Path:
        self.make_folder(name.rpartition("/")[0])
        return Path(self.path(name))


@dataclass(frozen=True)
class Place:
    """A file or folder that a worker is to read: a name in storage, or else a path on its own machine."""

    name: str
    storage: Storage | None = None

    @contextmanager
    def local(self) -> Iterator[Path]:
        if self.storage is None or self.storage.shared_folder:
            yield Path(self.storage.path(self.name) if self.storage else self.name)
            return
        with tempfile.TemporaryDirectory(prefix="kneetune-") as folder:
            self.storage.get(self.name, Path(folder) / "copy")
            yield Path(folder) / "copy"
