"""Does a known prompt reach the caller as it should sound?"""

from collections.abc import Iterator

from scenarios.evidence import Evidence
from scenarios.verdict import Verdict


def check_audio_path(evidence: Evidence) -> Iterator[Verdict]:
    yield from ()
