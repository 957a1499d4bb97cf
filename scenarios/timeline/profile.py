"""What a route's control calls showed of its agent. It helps to classify audio, and excuses no fault."""

from dataclasses import dataclass

from scenarios.timeline.rules import Rule
from scenarios.timeline.tolerances import FRAGMENT_MS, SAME_UTTERANCE_MS


@dataclass(frozen=True)
class Profile:
    """None is unknown."""

    calls: int = 0
    background_dbfs: float | None = None
    thinking_sounds: bool = False
    """Whether it plays typing, music or tones while a reply is due."""

    greets: bool | None = None
    """Whether it spoke first."""
    greeting_ms: float | None = None
    """The shortest that was heard undisturbed."""
    greeting_stops: bool | None = None
    longest_pause_ms: float = 0
    """Inside a greeting or an answer."""
    runs_dry: bool | None = None
    """Whether playback ran dry inside an answer, as when each sentence is synthesised in its turn."""
    tail_ms: float | None = None
    """The least time that its speech took to die away to silence."""
    trims: bool = False
    """Whether its sentences end with no tail, as when silence is trimmed from synthesised speech."""
    ends_softly: bool | None = None
    """Whether no utterance of some length ended abruptly."""
    pauses_abruptly: bool = False
    """Whether it ended a phrase abruptly inside an utterance, though playback had not run dry."""

    answers: bool | None = None
    reply_ms: float | None = None
    """The soonest that it replied."""
    question: str | None = None
    answer_ms: float | None = None
    """Its shortest whole answer to `question`."""
    answer_is_fixed: bool = False
    """Whether two such answers were heard, and were the same audio."""
    filler_ms: float | None = None
    """Its longest filler."""

    idle_after_ms: float | None = None
    """The shortest silence after which it prompted."""
    idle_by_ms: float | None = None
    """The longest."""
    idle_ms: float | None = None
    """Its longest idle prompt."""
    idle_words: tuple[str, ...] = ()
    idle_varies: bool = True
    """False if two idle prompts were heard, and were the same."""

    stops: bool | None = None
    """Whether it stopped for a caller who cut into an answer."""
    stop_ms: float | None = None
    stops_by: Rule | None = None
    """What showed that it had stopped."""

    @property
    def longest_idle_ms(self) -> float:
        """Longer speech is unlike the idle prompts that were heard."""
        return 2 * (self.idle_ms or 0) + SAME_UTTERANCE_MS

    def greeting_stands_for_reply(self, long_ms: float) -> bool:
        """Only where it is the one long prompt that can be had: it never ends, or the answers are short."""
        is_long = (self.greeting_ms or 0) >= long_ms and self.greeting_stops is not False
        return is_long and (self.answers is None or FRAGMENT_MS <= (self.answer_ms or 0) < long_ms)
