"""The kinds of work. Each has its own queue and its own process."""

from enum import StrEnum


class Queue(StrEnum):
    RENDER = "render"
    CALL = "call"
    SCORE = "score"
