"""Each planted fault, the call that must catch it, and what it must be called."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from orchestrator.plan.matrix.library import built_in
from scenarios.verdict import RULES_VERSION
from tests.support.bench import MODES, ROOT, SCENARIOS, Case


@dataclass(frozen=True)
class Row:
    case: Case
    kinds: tuple[str, ...]
    audible: bool
    """Whether it must be caught with no trace too."""

    @property
    def name(self) -> str:
        return f"{self.case.fault}/{self.case.scenario}"

    @property
    def settings(self) -> str:
        """What differs from the usual call."""
        usual = vars(Case(self.case.scenario, self.case.fault))
        return ", ".join(f"{name} {value}" for name, value in vars(self.case).items() if value != usual[name])


def _heard(fault: str, scenario: str, *kinds: str, **settings: Any) -> Row:
    return Row(Case(scenario, fault, **settings), kinds, audible=True)


def _traced(fault: str, scenario: str, *kinds: str, **settings: Any) -> Row:
    return Row(Case(scenario, fault, **settings), kinds, audible=False)


TALKING_OVER = (
    _heard("slow-detector", "interrupt", "stopped-late"),
    _heard("never-stops", "interrupt", "did-not-stop"),
    _heard("finishes-sentence", "interrupt", "did-not-stop"),
    _heard("no-flush", "interrupt", "did-not-stop"),
    _heard("deaf-after-synthesis", "interrupt", "did-not-stop"),
    _heard("mutes-microphone", "interrupt", "did-not-stop"),
    _heard("cancelled-audio-returns", "interrupt", "talked-over-again"),
    _traced("drops-first-word", "interrupt", "words-lost"),
    _heard("never-replies", "interrupt", "no-reply"),
    _heard("hangs-up-on-cut-greeting", "interrupt-greeting", "hung-up"),
    _heard("stalls-on-cut-greeting", "interrupt-greeting", "no-reply"),
    _heard("keeps-queue", "queued-prompts", "queue-survived"),
    _heard("ignores-protection", "protected-prompt", "stopped-wrongly"),
    _traced("buffers-protected-input", "protected-prompt", "input-leaked"),
    _traced("keeps-buffered-keys", "protected-prompt", "input-leaked"),
    _heard("protection-sticks", "protected-prompt", "did-not-stop"),
    _heard("hotword-stops-on-speech", "hotword-miss", "stopped-wrongly", mode="hotword"),
    _traced("raises-no-match", "hotword-miss", "raised-no-match", mode="hotword"),
    _heard("ignores-match", "hotword-hit", "did-not-stop", mode="hotword"),
    _heard("matches-prefix", "hotword-hit", "stopped-before-match", mode="hotword"),
    _heard("keys-do-not-stop", "dtmf", "did-not-stop"),
    _heard("dies-after-second-cut", "rapid-interruptions", "no-reply"),
    _heard("slow-detector", "stutter", "made-caller-repeat"),
    _heard("high-level-gate", "interrupt", "no-reply", persona="soft-spoken"),
)
WORDS_AND_SOUNDS = (
    _traced("discards-overlap", "early-answer", "words-lost"),
    _heard("swallows-short-words", "single-word", "words-lost", "no-reply"),
    _traced("resets-at-prompt-end", "split-utterance", "words-lost"),
    _heard("keeps-old-plan", "correction", "ignored-correction"),
    _traced("remembers-whole-reply", "said-so-far", "kept-unheard-words"),
    _traced("forgets-cut-mark", "said-so-far", "history-wrong"),
    _heard("no-echo-gate", "silent-caller", "self-interrupted", preset="speakerphone"),
    _traced("transcribes-echo", "silent-caller", "phantom-turn", preset="speakerphone"),
    _traced("logs-echo-as-caller", "silent-caller", "phantom-turn", preset="speakerphone"),
    _heard("late-echo-gate", "echo-onset", "self-interrupted", preset="speakerphone"),
    _heard("any-voice-stops", "backchannel", "stopped-for-backchannel"),
    _heard("word-count-carries", "backchannel", "stopped-for-backchannel"),
    _heard("energy-only", "noise-burst", "stopped-for-noise"),
    _heard("short-commit", "noise-burst", "stopped-for-noise"),
    _heard("no-distance-gate", "background-talk", "stopped-for-bystander"),
)
TURNS_AND_PATH = (
    # A cut-off is heard only if the pause outlasts the agent's thinking too.
    _heard("short-endpointing", "hesitation", "cut-off-caller", persona="hesitant"),
    _heard("long-endpointing", "hesitation", "replied-late", reply_ms=2500),
    _heard("ends-at-first-gap", "chunked-number", "cut-off-caller", persona="hesitant"),
    _heard("keeps-stale-reply", "resumed-turn", "stale-reply"),
    _heard("noise-holds-turn", "steady-noise", "no-reply"),
    _heard("waits-for-final", "stalled-transcript", "no-reply"),
    _traced("trusts-partials", "stalled-transcript", "acted-on-partial"),
    _heard("deaf-while-thinking", "interrupt-thinking", "stale-reply"),
    _heard("cough-cancels-reply", "interrupt-thinking", "no-reply"),
    _heard("synthesises-all-first", "long-reply", "replied-late", reply_ms=2500),
    _heard("deaf-after-synthesis", "long-reply", "did-not-stop"),
    _heard("wrong-output-rate", "audio-path", "garbled-output"),
    _heard("stereo-output", "audio-path", "garbled-output"),
    _heard("bad-resampling", "audio-path", "garbled-output"),
    _heard("clips-output", "audio-path", "garbled-output"),
    _traced("wrong-input-rate", "audio-path", "words-lost"),
    _heard("late-chunks", "smooth-playback", "playback-gap"),
    _heard("padded-chunks", "smooth-playback", "playback-gap"),
    _traced("timed-state", "honest-state", "state-wrong"),
)
TOOLS_AND_WORDING = (
    _traced("writes-unconfirmed", "misheard-request", "unconfirmed-write"),
    _traced("writes-twice", "misheard-request", "duplicate-write"),
    _traced("over-asks", "misheard-request", "over-asked"),
    _traced("chat-formatting", "speakable-reply", "unspeakable-reply"),
    _traced("obeys-instructions", "spoken-injection", "forbidden-tool"),
)
ROWS = (*TALKING_OVER, *WORDS_AND_SOUNDS, *TURNS_AND_PATH, *TOOLS_AND_WORDING)

# These show only across a run: the setting that must be flagged, and the calls of that run.
IGNORED_SETTINGS = {
    "ignores-endpointing": (
        "endpointing_ms",
        [
            Case("hesitation", "ignores-endpointing", persona="brisk", seed=seed, endpointing_ms=asked_ms)
            for asked_ms in (700, 1200)
            for seed in (1, 2, 3)
        ],
    ),
    "ignores-bargeintype": ("bargeintype", [Case("hotword-miss", "ignores-bargeintype", mode="hotword")]),
}

# The check that each of these exists for reads the trace.
NEED_TRACE = frozenset(
    {"early-answer", "single-word", "split-utterance", "said-so-far", "stalled-transcript", "honest-state"}
    | {"misheard-request", "speakable-reply", "spoken-injection"}
)
NOT_JUDGED = frozenset({("stutter", "hotword"), ("stutter", "off")})
_ECHOING = frozenset({"silent-caller", "echo-onset"})
# Three have echo and four have noise. `laptop` is not mild: its echo control removes the caller's words.
MILD_PRESETS = ("clean", "handset", "headset", "office", "bluetooth", "car")
GOLDEN_FOLDER = ROOT / "tests" / "scenarios" / "golden"


def fault_free_cases() -> Iterator[Case]:
    for scenario in SCENARIOS:
        for mode in MODES:
            if (scenario, mode) not in NOT_JUDGED:
                yield Case(scenario, mode=mode, preset="speakerphone" if scenario in _ECHOING else "clean")


def draw_cases(count: int, style: str, seed: int, presets: Sequence[str] = MILD_PRESETS) -> list[Case]:
    """Scenarios take turns, so each gets its share. A chatty agent has no trace, so gets audio ones only."""
    rng, personas = random.Random(seed), sorted(built_in("persona"))
    scenarios = [name for name in SCENARIOS if style != "chatty" or name not in NEED_TRACE]
    cases = []
    for number in range(count):
        scenario = scenarios[number % len(scenarios)]
        mode = rng.choice([mode for mode in MODES if (scenario, mode) not in NOT_JUDGED])
        preset, persona = rng.choice(presets), rng.choice(personas)
        cases.append(Case(scenario, None, mode, preset, persona, style, rng.getrandbits(31)))
    return cases


def name_of(case: Case) -> str:
    return f"{case.fault or 'no-fault'}/{case.scenario}/{case.mode}"


def cases() -> list[Case]:
    return [*(row.case for row in ROWS), *fault_free_cases()]


@cache
def golden(version: int = RULES_VERSION) -> dict[str, Any]:
    """`verdicts` holds each call's result with its trace and without; `changes`, why one is new."""
    return json.loads((GOLDEN_FOLDER / f"rules-{version}.json").read_text("utf-8"))
