"""What the agent's own transcript shows of a line that it did not hear right."""

from collections.abc import Sequence

from scenarios.matching import match, places
from scenarios.recording import Said
from scenarios.timeline.model import Timeline
from scenarios.trace import Transcript
from scenarios.words import quoted


def misheard(timeline: Timeline, lines: Sequence[Said], key_phrases: Sequence[str] = ()) -> str | None:
    """The cause, for a reason. If the turn has any of the key phrases, only they need be right."""
    said, until_ms = " ".join(line.text for line in lines), timeline.replies[lines[-1]].until_ms
    found = [
        e for e in timeline.trace if isinstance(e, Transcript) and lines[0].start_ms <= e.time_ms < until_ms
    ]
    written = " ".join(each.text for each in found if each.final or each is found[-1]).strip()
    keys = [phrase for phrase in key_phrases if places(said, phrase)]
    is_right = all(places(written, key) for key in keys) if keys else match(said, written).found == 1
    return None if is_right or not written else f"the agent misheard {quoted(said)} as {quoted(written)}"
