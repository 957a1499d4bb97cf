"""Tells a full disk from other failures to write."""

import errno
import sqlite3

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
