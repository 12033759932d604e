"""Storage is a place that every node can reach: a shared folder, or a bucket."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from pyarrow import fs

from kneetune import cache
from kneetune.errors import DamagedFile, UserError
from kneetune.files import file_digest, sync
from kneetune.runs.retry import retried

# The cloud libraries ask metadata addresses for credentials. Only a cluster that is in that cloud unsets these.
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "GCE_METADATA_ROOT": "127.0.0.1:9"}
CHUNK_BYTES = 2**24
CHECKSUMS = ".checksums"  # after a cache entry's name: the list of its files, written once they are all there
PUBLISH_AGAIN = "run the same command again, and this cache entry is published afresh"


@dataclass(frozen=True)
class Storage:
    """Files and folders under one address, by names relative to it.

    A file appears whole or not at all. What is put in a shared folder is readable by its owner alone.
    """

    address: str

    @classmethod
    def at(cls, address: str) -> "Storage":
        """Make the storage that the user's `storage=` names."""
        if "://" not in address:
            return cls(str(Path(address).expanduser().absolute()))
        if not address.lower().startswith(("s3://", "gs://")):
            raise UserError(f"storage: should be a folder, or start with s3:// or gs://, not {address!r}")
        return cls(address)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Send a worker the address alone: an open connection would carry credentials."""
        return Storage, (self.address,)

    @property
    def shared_folder(self) -> bool:
        return "://" not in self.address

    def address_of(self, name: str) -> str:
        """Return the path or URL of a name, as a person would look for it."""
        root = self.address if self.shared_folder else self.address.partition("?")[0]
        return f"{root.rstrip('/')}/{name}"

    def check(self, name: str | None = None) -> str:
        """Write a small file, and return its name. Given another node's, first check that it can be seen."""
        try:
            if self.shared_folder and Path(self.address).is_file():
                raise OSError("it is a file, not a folder")
            if name and not self.exists(name):
                raise OSError("what the driver wrote there is not to be seen; is it shared?")
            own = f".checks/{secrets.token_hex(8)}"
            self.write(own, b"")
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            raise UserError(f"storage: {self.address} cannot be used: {cause}") from error
        return own

    def exists(self, name: str) -> bool:
        return self._system.get_file_info(self._path(name)).type != fs.FileType.NotFound

    def sizes(self, folder: str) -> dict[str, int]:
        """List the sizes of all the files under a folder, by their names within it."""
        prefix = f"{self._path(folder)}/"
        found = self._system.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True, recursive=True))
        return {item.path.removeprefix(prefix): item.size for item in found if item.is_file}

    def children(self, folder: str) -> list[str]:
        """List the names of what lies directly in a folder."""
        if self.address.lower().startswith("gs://"):  # there, Arrow lists only the folders that it has made itself
            return sorted({name.partition("/")[0] for name in self.sizes(folder)})
        found = self._system.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True))
        return sorted(item.base_name for item in found)

    def read(self, name: str) -> bytes:
        with self._system.open_input_stream(self._path(name), compression=None) as file:
            return file.read()

    def checksum(self, name: str) -> str:
        """Compute a file's SHA-256, without keeping a copy."""
        digest = hashlib.sha256()
        with self._system.open_input_stream(self._path(name), compression=None) as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
        return digest.hexdigest()

    def write(self, name: str, content: bytes) -> None:
        if self.shared_folder:
            with self._replacing(name) as draft:
                draft.write_bytes(content)
        else:
            with self._system.open_output_stream(self._path(name), compression=None) as file:
                file.write(content)

    def put(self, file: Path, name: str) -> None:
        """Copy a file of this machine to a name."""
        if not self.shared_folder:
            fs.copy_files(str(file), self._path(name), destination_filesystem=self._system, chunk_size=CHUNK_BYTES)
            return
        with self._replacing(name) as draft:
            shutil.copyfile(file, draft)  # no hard link, or damage to one would be damage to both

    def get(self, name: str, target: Path) -> None:
        """Copy a file to this machine."""
        target.parent.mkdir(parents=True, exist_ok=True)
        if self.shared_folder:
            shutil.copyfile(self._path(name), target)
        else:
            fs.copy_files(self._path(name), str(target), source_filesystem=self._system, chunk_size=CHUNK_BYTES)

    def delete(self, name: str) -> None:
        """Delete a file or a whole folder, if it is there."""
        with suppress(FileNotFoundError):
            if self._system.get_file_info(self._path(name)).type == fs.FileType.Directory:
                self._system.delete_dir(self._path(name))
            else:
                self._system.delete_file(self._path(name))

    def make_folder(self, name: str) -> Path:
        """Make a private folder, and those above it, in a shared folder. Return its path."""
        folder = Path(self.address)
        folder.mkdir(parents=True, exist_ok=True)
        for part in Path(name).parts:
            folder = folder / part
            folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def publish(self, entry: str) -> None:
        """Make one of this machine's cache entries available to the other nodes.

        What is there already is read through, and sent again if it is damaged.
        """
        checksums = cache.checksums(entry)
        local = cache.verified(entry)
        for inner, checksum in checksums.items():
            name = _cache_name(entry, inner)
            if not self.exists(name) or self.checksum(name) != checksum:
                self.put(local / inner, name)
        listing = _cache_name(entry) + CHECKSUMS
        content = json.dumps(checksums, sort_keys=True).encode()
        if not self.exists(listing) or self.read(listing) != content:
            self.write(listing, content)

    @retried
    def fetch(self, entry: str) -> None:
        """Put a published entry in this machine's cache, unless it is there and intact."""
        cache.cached(entry, partial(self._download, entry))

    def _download(self, entry: str, target: Path) -> None:
        listing = _cache_name(entry) + CHECKSUMS
        try:
            checksums = json.loads(self.read(listing))
        except (FileNotFoundError, ValueError) as error:
            raise DamagedFile(self.address_of(listing), PUBLISH_AGAIN) from error
        for inner, checksum in checksums.items():
            name = _cache_name(entry, inner)
            with suppress(FileNotFoundError):
                self.get(name, target / inner)
            if not (target / inner).is_file() or file_digest(target / inner) != checksum:
                raise DamagedFile(self.address_of(name), PUBLISH_AGAIN)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        """Yield a draft in a shared folder. Its name is its own, as several machines may write the same file."""
        folder, _, file = name.rpartition("/")
        draft = self.make_folder(folder) / f".{file}.{secrets.token_hex(4)}"
        try:
            yield draft
            draft.chmod(0o600)
            sync(draft)
            draft.replace(draft.with_name(file))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, name: str) -> str:
        """Return a name as Arrow's file system knows it."""
        root = self._connection[1]
        return f"{root.rstrip('/')}/{name}"

    @property
    def _system(self) -> fs.FileSystem:
        return self._connection[0]

    @cached_property
    def _connection(self) -> tuple[fs.FileSystem, str]:
        """Arrow's file system for the address, and the address's path in it."""
        if self.shared_folder:
            return fs.LocalFileSystem(), self.address
        for variable, value in NO_METADATA.items():
            os.environ.setdefault(variable, value)
        region = _s3_region()
        if region and self.address.startswith("s3") and "?" not in self.address:
            return fs.FileSystem.from_uri(f"{self.address}?region={region}")
        return fs.FileSystem.from_uri(self.address)


def _cache_name(entry: str, inner: str = "") -> str:
    """Return the name in storage of a cache entry, or of a file within it."""
    return f"cache/{entry}/{inner}".removesuffix("/")


def _s3_region() -> str | None:
    """Given a region, Arrow does not ask AWS for the bucket's, which another maker's server could not answer."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region and os.environ.get("AWS_ENDPOINT_URL"):
        return "us-east-1"
    return region
