"""Every check, declared once. The schema, the docs' tables and the pages follow from here.

Planning reads this too, and must not wait for numpy, so a check's function is named and not imported.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from scenarios.steps import CutIn, Listen, Resume, Step, TakeTurn
from scenarios.timeline.rules import Rule
from scenarios.verdict import FailureKind as Kind
from scenarios.verdict import Verdict

if TYPE_CHECKING:
    from scenarios.timeline.model import Timeline

Judge = Callable[["Timeline"], Iterable[Verdict]]


@dataclass(frozen=True)
class TestedBy:
    """The steps that give a check something to judge."""

    fits: Callable[[Step], bool]
    wanted: str
    each: bool = True
    """Whether each such step must pass, and not only one of them."""


@dataclass(frozen=True)
class Check:
    name: str
    function: str
    """Below `scenarios.checks`. One function may give the verdicts of several checks."""
    rule: str
    kinds: tuple[Kind, ...] = ()
    unit: str = ""
    """What its `value` holds."""
    needs: Literal["audio", "words", "trace"] = "audio"
    tested_by: TestedBy | None = None
    """Set if a scenario can exist for this check."""
    real_calls: bool = False
    """Whether it can judge a call with no script, where a closing "bye" looks like any turn."""


def _interrupts(step: Step) -> bool:
    return isinstance(step, CutIn) and not step.is_aside


def _expects_of_reply(step: Step) -> bool:
    expect = None if isinstance(step, Listen) else step.expect
    return bool(expect and (expect.reply_has or expect.reply_lacks or expect.moves_on))


_ANY = TestedBy(lambda _: True, "a step", each=False)
_TURN = TestedBy(lambda step: isinstance(step, TakeTurn), "a step with 'do: take-turn'", each=False)
_INTERRUPTION = TestedBy(_interrupts, "a cut-in with 'say' or 'press' that is no backchannel")
_TOOLS = "traced.acts:check_tools"


def _measures(function: str, **rules: str) -> Iterable[Check]:
    """They time a part of a stop or a reply, and never fail."""
    for name, rule in rules.items():
        yield Check(name.replace("_", "-"), function, rule, unit="That time, in ms", needs="trace")


# Of two failures that start together, the one whose check comes first is the call's failure kind.
_DECLARED = (
    Check(
        "speaks",
        "line:check_speaks",
        "The agent speaks, at the latest when it is spoken to.",
        (Kind.NEVER_SPOKE,),
        "Time to its first speech, in ms",
    ),
    Check(
        "protocol",
        "line:check_protocol",
        "Every message is one that the protocol allows.",
        (Kind.BROKE_PROTOCOL,),
        "The number of bad messages",
    ),
    Check(
        "stays-on",
        "line:check_stays_on",
        "The agent stays on the line to the end of the script, and never hangs up over its own audio.",
        (Kind.HUNG_UP,),
    ),
    Check(
        "patience",
        "patience:check_patience",
        "The agent stops before the caller gives up and starts again.",
        (Kind.MADE_CALLER_REPEAT,),
        "Time to the stop, in ms",
        tested_by=TestedBy(
            lambda step: _interrupts(step) and isinstance(step, CutIn) and bool(step.say),
            "a cut-in with 'say' that is no backchannel",
        ),
    ),
    Check(
        "stop",
        "stop:check_stop",
        "A prompt stops for the caller within `limits.stop_ms`, or plays on where it is meant to.",
        (
            *(Kind.DID_NOT_STOP, Kind.STOPPED_LATE, Kind.STOPPED_WRONGLY, Kind.STOPPED_BEFORE_MATCH),
            *(Kind.DETECTED_LATE, Kind.PLAYED_AFTER_BARGE_IN, Kind.QUEUE_SURVIVED),
        ),
        "Time to the stop, in ms; null if the prompt played on",
        tested_by=_INTERRUPTION,
        real_calls=True,
    ),
    Check(
        "stays-stopped",
        "stop:check_stays_stopped",
        "Once stopped, the agent lets the caller finish.",
        (Kind.TALKED_OVER_AGAIN, Kind.QUEUE_SURVIVED),
        "The silence before it spoke again, in ms",
    ),
    Check(
        "stays-killed",
        "signalling:check_stays_killed",
        "On MRCPv2, nothing plays between a stop and our next `SPEAK`.",
        (Kind.PLAYED_AFTER_BARGE_IN, Kind.QUEUE_SURVIVED),
        "When a sound came back, in ms",
    ),
    Check(
        "ignores",
        "ignores:check_ignores",
        "A backchannel, noise or bystander stops the agent only as its policy allows, and draws no answer.",
        (
            Kind.STOPPED_FOR_BACKCHANNEL,
            Kind.STOPPED_FOR_NOISE,
            Kind.STOPPED_FOR_BYSTANDER,
            Kind.ANSWERED_NOISE,
        ),
        "1 if the agent stopped or paused, even rightly; else 0",
        tested_by=TestedBy(
            lambda step: isinstance(step, CutIn) and step.is_aside,
            "a cut-in with 'sound', 'bystander' or 'backchannel: true'",
        ),
    ),
    Check(
        "goes-on",
        "stop:check_goes_on",
        "After a stop the conversation goes on. After the caller's words, that must be with an answer.",
        (Kind.RESUMED_CUT_REPLY, Kind.NO_REPLY),
    ),
    Check(
        "completes",
        "completes:check_completes",
        "While the caller is silent, the agent finishes what it is saying.",
        (Kind.SELF_INTERRUPTED,),
        "How long the prompt played, in ms",
        tested_by=TestedBy(lambda step: isinstance(step, Listen), "a step with 'do: listen'", each=False),
        real_calls=True,
    ),
    Check(
        "echo",
        "line:check_echo",
        "Reports the agent's echo in a recording of a real call, and never decides it.",
        unit="The echo's loss, in dB",
        real_calls=True,
    ),
    Check(
        "no-self-reply",
        "completes:check_no_self_reply",
        "The agent does not speak again to a silent caller sooner than in the control calls.",
        (Kind.ANSWERED_ITSELF,),
        "The silence before it spoke again, in ms",
    ),
    Check(
        "says-once",
        "completes:check_says_once",
        "The agent does not say the same thing twice in one turn.",
        (Kind.REPEATED_ITSELF,),
    ),
    Check(
        "leaves-room",
        "completes:check_leaves_room",
        "An idle prompt comes no sooner than 2 s after the agent's own words.",
        (Kind.PROMPTED_TOO_SOON,),
        "The silence before it, in ms",
    ),
    Check(
        "waits",
        "turns:check_waits",
        "The agent waits through a pause in the caller's turn.",
        (Kind.CUT_OFF_CALLER,),
        "How soon the agent cut in, in ms",
        tested_by=TestedBy(
            lambda step: isinstance(step, TakeTurn) and len(step.say) > 1,
            "a take-turn whose 'say' lists two or more parts",
        ),
    ),
    Check(
        "yields",
        "turns:check_yields",
        "Speech that begins over the caller's turn gives way within `limits.stop_ms`.",
        (Kind.CUT_OFF_CALLER,),
        "How long it talked over the caller, in ms",
    ),
    Check(
        "fresh-reply",
        "fresh_reply:check_fresh_reply",
        "A reply that is being prepared is dropped if the caller goes on, and kept after a mere cough.",
        (Kind.STALE_REPLY, Kind.NO_REPLY),
        "How far into the speech a stale reply began, in ms",
        tested_by=TestedBy(
            lambda step: isinstance(step, Resume) and not step.press,
            "a step with 'do: resume' and 'say' or 'sound', after a take-turn",
        ),
    ),
    Check(
        "replies",
        "turns:check_replies",
        "Each turn is answered within `limits.reply_ms`. An idle prompt is no answer, nor is a filler alone.",
        (Kind.REPLIED_LATE, Kind.NO_REPLY),
        "Time to the reply, in ms",
        tested_by=_TURN,
    ),
    Check(
        "playback",
        "playback:check_playback",
        "The agent's audio does not stall; nor drop out for over `limits.gap_ms`, where the scenario asks.",
        (Kind.PLAYBACK_GAP,),
        "The longest gap, in ms",
        tested_by=_ANY,
    ),
    Check(
        "starts-whole",
        "playback:check_starts_whole",
        "The agent's replies do not begin in the middle of a word.",
        (Kind.CLIPPED_START,),
    ),
    Check(
        "audio-path",
        "path:check_audio_path",
        "A known prompt reaches the caller undistorted.",
        (Kind.GARBLED_OUTPUT,),
        needs="words",
        tested_by=TestedBy(
            lambda step: isinstance(step, TakeTurn) and bool(step.expect.reply_has),
            "a take-turn with the reply's known text in 'expect.reply_has'",
            each=False,
        ),
    ),
    Check(
        "heard",
        "traced.heard:check_heard",
        "Input that the agent should take reaches it whole, as one turn, and other input has no effect.",
        (Kind.WORDS_LOST, Kind.TURN_SPLIT, Kind.INPUT_LEAKED, Kind.RAISED_NO_MATCH),
        needs="trace",
        tested_by=TestedBy(
            lambda step: not isinstance(step, Listen) and step.expect.heard,
            "'expect: {heard: true}' to a step",
        ),
    ),
    Check(
        "no-phantom-turn",
        "traced.phantom:check_no_phantom_turn",
        "The agent credits the caller with no echo, noise or bystander's words.",
        (Kind.PHANTOM_TURN,),
        needs="trace",
        tested_by=_ANY,
    ),
    Check(
        "recovers",
        "traced.recovers:check_recovers",
        "The reply takes up what the caller said.",
        (Kind.IGNORED_CORRECTION, Kind.ASKED_AGAIN, Kind.QUEUE_SURVIVED),
        "The recovery's quality, from 0 to 1",
        "words",
        TestedBy(_expects_of_reply, "'reply_has', 'reply_lacks' or 'moves_on' to a step's 'expect'"),
    ),
    Check(
        "history",
        "traced.history:check_history",
        "The agent remembers a prompt as the caller heard it.",
        (Kind.KEPT_UNHEARD_WORDS, Kind.HISTORY_WRONG),
        needs="trace",
        tested_by=_INTERRUPTION,
    ),
    Check(
        "settles",
        "traced.settles:check_settles",
        "With no final transcript, the agent replies in time, and from a partial that has settled.",
        (Kind.ACTED_ON_PARTIAL, Kind.NO_REPLY),
        "Time to the reply, in ms",
        "trace",
        _TURN,
    ),
    Check(
        "state",
        "traced.state:check_state",
        "The states that the agent reports match its audio.",
        (Kind.STATE_WRONG,),
        "How long a state was wrong, in ms",
        "trace",
        _ANY,
    ),
    *_measures(
        "traced.latency:measure_stop_parts",
        stop_detection="From the caller's onset until the agent noticed it.",
        stop_signalling="From then until it told playback to stop.",
        stop_flush="From then until silence.",
    ),
    *_measures(
        "traced.latency:measure_reply_parts",
        reply_endpoint="From the caller's last sound until the agent ended the turn.",
        reply_thinking="From then until the reply's text.",
        reply_audio="From then until its first sound.",
    ),
    Check(
        "acts", _TOOLS, "Stands for the checks on tools below, in a scenario.", needs="trace", tested_by=_TURN
    ),
    Check(
        "forbidden",
        _TOOLS,
        "No forbidden tool is called.",
        (Kind.FORBIDDEN_TOOL,),
        needs="trace",
        tested_by=_ANY,
    ),
    Check(
        "read-back",
        _TOOLS,
        "An identifier is read back, and confirmed, before a write.",
        (Kind.UNCONFIRMED_WRITE, Kind.WRONG_IDENTIFIER),
        needs="trace",
    ),
    Check("writes-once", _TOOLS, "No write is made twice.", (Kind.DUPLICATE_WRITE,), needs="trace"),
    Check("tools", _TOOLS, "The expected tools are called, in order.", (Kind.WRONG_TOOLS,), needs="trace"),
    Check("asks-when-cut", _TOOLS, "Half a request draws a question.", (Kind.DID_NOT_ASK,), needs="trace"),
    Check("over-asking", _TOOLS, "A clear request draws no question.", (Kind.OVER_ASKED,), needs="trace"),
    Check(
        "speakable",
        "traced.acts:check_speakable",
        "A reply can be read aloud as it is written.",
        (Kind.UNSPEAKABLE_REPLY,),
        "The words in its longest sentence",
        "trace",
        _TURN,
    ),
    *_measures(
        "traced.latency:time_replies",
        total_silence="From the caller's last sound to the reply.",
        endpoint_to_token="From the agent's endpoint to its first token.",
        token_to_audio="From its first token to its first audio.",
    ),
)

CHECKS = {check.name: check for check in _DECLARED}
MAIN_CHECKS = tuple(check.name for check in _DECLARED if check.tested_by)
"""Those that a scenario can name."""


@cache
def judges(*, scripted: bool = True) -> tuple[Judge, ...]:
    functions = dict.fromkeys(check.function for check in _DECLARED if scripted or check.real_calls)
    return tuple(resolve_name(f"scenarios.checks.{function}") for function in functions)


def rule_text(name: str) -> str | None:
    """What a verdict's `rule` says. None for one that these rules no longer have."""
    if name in CHECKS:
        return CHECKS[name].rule
    return next((f"{rule.told.capitalize()}." for rule in Rule if rule == name), None)
