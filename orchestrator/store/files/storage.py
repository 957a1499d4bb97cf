"""Files that every machine of a service can reach: a folder, or a bucket of an S3-compatible store."""

import errno
import re
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec

from orchestrator.errors import InputError, Problem
from orchestrator.settings import Settings

# Nothing here that fsspec would read as a pattern, and no room for credentials.
_BUCKET_URL = re.compile(r"s3://([\w.-]+(?:/[^*?\[\]#]*)?)")
_S3_OPTIONS = {"use_listings_cache": False, "config_kwargs": {"retries": {"total_max_attempts": 2}}}


class StorageUnavailable(OSError):
    """A remote store did not answer, or refused. It may do better later."""


class Storage:
    """A key is a path below the root. Failures are OSErrors, and FileNotFoundError where a file is absent."""

    def __init__(self, root: str) -> None:
        bucket = _BUCKET_URL.fullmatch(root)
        self._remote = bucket is not None
        if bucket:
            self._files, self._root = fsspec.filesystem("s3", **_S3_OPTIONS), bucket[1].rstrip("/")
            self._files.retries = 1  # botocore retries too, and the two would multiply.
        elif re.match(r"\w+:/", folder := root.removeprefix("file://")):
            # The text is not quoted, as it may hold a password.
            fix = "write a path or s3://BUCKET/PREFIX, with any credentials in the AWS_ variables"
            raise InputError(Problem("TALKOVER_STORAGE_URL", "it is neither a folder nor a bucket", fix))
        else:
            self._files = fsspec.filesystem("file", auto_mkdir=True)
            self._root = str(Path(folder).expanduser().resolve())

    def read(self, key: str) -> bytes:
        with self._path(key) as path:
            return bytes(self._files.cat_file(path))

    def has(self, key: str) -> bool:
        with self._path(key) as path:
            return bool(self._files.exists(path))

    def write(self, key: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        with self._path(key) as path:
            if self._remote:
                self._files.pipe_file(path, content)
                return
            partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
            try:
                self._files.pipe_file(str(partial), content)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def remove(self, key: str) -> None:
        """Removes a file or a folder, if it is there."""
        with suppress(FileNotFoundError), self._path(key) as path:
            self._files.rm(path, recursive=True)

    def ages_s(self, folder: str) -> dict[str, float]:
        """How long ago each file directly in a folder was written, by its name."""
        ages = {}
        with suppress(FileNotFoundError), self._path(folder) as path:
            for name, about in self._files.find(path, maxdepth=1, detail=True).items():
                written_s = about["LastModified"].timestamp() if self._remote else about["mtime"]
                ages[name.rpartition("/")[2]] = time.time() - written_s
        return ages

    def require_usable(self, field: str) -> None:
        """Finds out at the start, and not when the first call has been placed."""
        key = f".probe-{uuid.uuid4().hex}"
        try:
            self.write(key, b"talkover")
            self.read(key)
            self.remove(key)
        except OSError as error:
            where, fix = self._root, "name a folder that you can write to"
            if self._remote:
                where = f"s3://{self._root}"
                fix = "create the bucket, and check AWS_ENDPOINT_URL and the other AWS_ variables"
            raise InputError(Problem(field, f"cannot keep files in {where}: {error}", fix)) from None

    @contextmanager
    def _path(self, key: str) -> Iterator[str]:
        try:
            yield f"{self._root}/{key}"
        except Exception as error:
            # s3fs lets many of botocore's own errors through.
            if self._remote and not isinstance(error, FileNotFoundError):
                raise StorageUnavailable(str(error)) from error
            raise


# Where the settings put the storage.


def storage_root(settings: Settings) -> str:
    return settings.storage_url or str(settings.home.resolve())


def open_storage(settings: Settings) -> Storage:
    return Storage(storage_root(settings))


# Tells a full disk from other failures to write.

FULL = "the disk is full, or a limit on files has been reached"
FIX = "make room for the database and the recordings, or set TALKOVER_HOME to a folder on another disk"
# SQLite reports a quota or a limit on a file's size as a failed write.
_SQLITE = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE
_POSTGRESQL = "53100"


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    cause = getattr(error, "orig", error)
    return (
        getattr(cause, "sqlite_errorcode", None) in _SQLITE or getattr(cause, "sqlstate", None) == _POSTGRESQL
    )
