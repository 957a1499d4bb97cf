"""Keeps the other test processes waiting while tests marked `alone` run, with their fixtures."""

import fcntl

import pytest

from tests.support.lanes import only_computes

_held = []


def _is_alone(item):
    return item is not None and item.get_closest_marker("alone") is not None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item, nextitem):
    if hasattr(item.config, "workerinput") and not _held and not only_computes():
        folder = item.config._tmp_path_factory.getbasetemp().parent
        # Whoever waits for the room holds the door, so that the room empties.
        with (folder / "door.lock").open("w") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            _held.append(room := (folder / "room.lock").open("w"))
            fcntl.flock(room, fcntl.LOCK_EX if _is_alone(item) else fcntl.LOCK_SH)
    try:
        return (yield)
    finally:
        if _held and not (_is_alone(item) and _is_alone(nextitem)):
            fcntl.flock(_held[0], fcntl.LOCK_UN)  # A forked child may still have the file open.
            _held.pop().close()
