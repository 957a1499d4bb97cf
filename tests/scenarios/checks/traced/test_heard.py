import pytest

from scenarios.checks.traced.heard import check_heard
from scenarios.record.recording import Cleared
from tests.support.staged import Staged
from tests.support.traced import call, event, history, prompt, results, transcript

LINE = "actually I need to change my appointment"
ASKED = transcript(500, "hello")
REPLIED = event("state", 5000, state="speaking")


def cut_in(*trace, scenario="interrupt"):
    sounds = [(0, 1300), (5000, 8000)]
    return call(scenario, sounds=sounds, lines=[(0, 1000, 3000)], cuts=[1300], trace=trace)


@pytest.mark.parametrize(
    ("written", "result"),
    [
        ("Actually, I need to change my appointment.", "pass"),
        ("Ashley need to change my apartment", "pass"),
        ("I need to change my appointment", "words-lost"),
        ("appointment", "words-lost"),
        ("actually I need", "words-lost"),
        ("purple monkey dishwasher", "inconclusive"),
        ("", "inconclusive"),
    ],
)
def test_missing_words_fail_and_misheard_ones_do_not(written, result):
    assert results(check_heard, cut_in(transcript(3500, written))) == [result]


def test_a_partial_counts_when_no_final_came():
    partials = transcript(1800, "actually", final=False), transcript(3000, LINE, final=False)
    assert results(check_heard, cut_in(*partials)) == ["pass"]


def test_no_transcript_is_a_loss_only_from_an_agent_whose_trace_would_show_one():
    assert results(check_heard, cut_in(ASKED, REPLIED)) == ["words-lost"]
    assert results(check_heard, cut_in(ASKED)) == ["inconclusive"]
    assert results(check_heard, cut_in(ASKED, event("no_match", 3500))) == ["inconclusive"]
    (verdict,) = check_heard(cut_in(REPLIED))
    assert verdict.outcome == "inconclusive"
    assert "transcript events" in verdict.reason


def test_words_that_were_transcribed_but_never_entered_the_history_are_lost():
    before = [("user", "hello"), ("assistant", "Welcome")]
    assert results(check_heard, cut_in(transcript(3500, LINE), history(8000, *before))) == ["words-lost"]
    kept = history(8000, *before, ("user", LINE))
    assert results(check_heard, cut_in(transcript(3500, LINE), kept)) == ["pass"]


def test_a_trace_that_breaks_off_before_the_reply_shows_no_loss():
    assert results(check_heard, cut_in(ASKED, event("barge_in", 1300))) == ["inconclusive"]


def test_a_turn_in_the_history_was_heard_though_no_final_was_sent():
    before = history(600, ("user", LINE))
    assert results(check_heard, cut_in(ASKED, REPLIED, history(3600, ("user", LINE)))) == ["pass"]
    assert results(check_heard, cut_in(ASKED, REPLIED, before, history(3600, ("user", LINE)))) == [
        "words-lost"
    ]


def test_a_key_is_not_lost_while_the_agent_may_be_waiting_for_more():
    trace = ASKED, event("barge_in", 1020)
    brief = call("dtmf", sounds=[(0, 1020)], lines=[(0, 1000, 1000)], cuts=[1020], trace=trace, end_ms=3100)
    assert results(check_heard, brief) == ["inconclusive"]


def test_a_key_must_be_in_the_trace():
    assert results(check_heard, cut_in(transcript(1010, "5"), scenario="dtmf")) == ["pass"]
    assert results(check_heard, cut_in(ASKED, REPLIED, scenario="dtmf")) == ["inconclusive"]
    ignored = call("dtmf", sounds=[(0, 6000)], lines=[(0, 1000, 1000)], trace=[ASKED, REPLIED])
    assert results(check_heard, ignored) == ["words-lost"]


PIECES = transcript(2200, "my number is 415"), transcript(3700, "273"), transcript(5500, "9862")


@pytest.mark.parametrize(
    ("trace", "result"),
    [
        ([transcript(5500, "My number is 415-273-9862")], "pass"),
        (PIECES, "pass"),
        ([*PIECES, prompt(2400, "Thank you")], "turn-split"),
        ([transcript(5500, "My number is 415-73-9862")], "words-lost"),
        ([transcript(5500, "Um, so my number is 415-73-9862")], "words-lost"),
        ([transcript(5500, "My number is 415-273-986")], "words-lost"),
        ([transcript(5500, "My number is 415 to 73 9862")], "pass"),
        ([transcript(5500, "My number is 415-278-9862")], "pass"),
        ([transcript(5500, "My number is 414-73-9862")], "pass"),
        ([transcript(5500, "My number is 414-9862")], "words-lost"),
        ([transcript(5500, "My number is 1-415-1-273-1-9")], "pass"),
        ([transcript(5500, "My number is 412-73 right 880")], "inconclusive"),
    ],
)
def test_a_number_read_in_groups_is_one_whole_turn(trace, result):
    lines = [(0, 500, 2000, 0), (0, 2600, 3500, 1), (0, 4100, 5000, 2)]
    timeline = call("chunked-number", sounds=[(6500, 9000)], lines=lines, trace=trace)
    assert results(check_heard, timeline) == [result]


HALVES = transcript(5100, "actually", start_ms=4750), transcript(7200, "I need to change my appointment")


@pytest.mark.parametrize(
    ("mode", "trace", "result"),
    [
        ("speech", [transcript(7200, LINE, start_ms=4760)], "pass"),
        ("speech", [transcript(7200, LINE, start_ms=5100)], "words-lost"),
        ("speech", [transcript(7200, LINE)], "inconclusive"),
        ("speech", [*HALVES, history(7200, *(("user", each["text"]) for each in HALVES))], "turn-split"),
        ("speech", [*HALVES, history(7200, ("user", LINE))], "pass"),
        ("off", [HALVES[1], history(7200, ("user", HALVES[1]["text"]))], "pass"),
        ("hotword", [HALVES[1], history(7200, ("user", HALVES[1]["text"]))], "pass"),
    ],
)
def test_a_line_over_the_prompts_end(mode, trace, result):
    sounds, lines = [(0, 5000), (8000, 9000)], [(0, 4750, 6700)]
    timeline = call("split-utterance", sounds=sounds, lines=lines, trace=trace, mode=mode)
    assert results(check_heard, timeline) == [result]


ORDER = ("user", "I am calling about my order")
DIGITS = transcript(6500, "4729")


@pytest.mark.parametrize("mode", ["off", "hotword"])
@pytest.mark.parametrize(
    ("trace", "result"),
    [
        ([], "pass"),
        ([DIGITS, history(9000, ORDER, ("assistant", "Your number?"))], "pass"),
        ([DIGITS], "inconclusive"),
        ([history(9000, ORDER, ("user", "4729"))], "input-leaked"),
        ([DIGITS, event("tool_call", 9100, name="find", arguments={"order": 4729})], "input-leaked"),
        ([DIGITS, prompt(10_500, "I found order four seven two nine")], "input-leaked"),
        ([event("no_match", 6500)], "raised-no-match"),
    ],
)
def test_dropped_words_leak_only_by_becoming_a_turn(mode, trace, result):
    timeline = call(
        "early-answer",
        sounds=[(3000, 9000), (10_500, 13_000)],
        lines=[(0, 500, 2000), (1, 5000, 6000)],
        trace=[transcript(2400, ORDER[1]), *trace],
        mode=mode,
    )
    assert results(check_heard, timeline) == [result]


def test_other_lines_that_were_misheard_as_the_dropped_word_are_no_leak():
    misheard = ("user", "yes eight")
    trace = [transcript(2500, misheard[1]), history(2500, misheard), history(8000, misheard)]
    trace += [transcript(11_500, misheard[1]), history(11_500, misheard, misheard)]
    timeline = call(
        "single-word",
        sounds=[(3000, 8000), (12_000, 16_000)],
        lines=[(0, 500, 2000), (1, 4500, 4900), (2, 9500, 11_000)],
        trace=trace,
        mode="off",
    )
    assert results(check_heard, timeline) == ["pass"]


@pytest.mark.parametrize(
    ("second", "expected"),
    [("I would like to book an appointment", ["inconclusive", "pass"]), ("okay", ["words-lost"] * 2)],
)
def test_the_inbound_path_is_blamed_only_if_no_clean_line_was_heard_right(second, expected, monkeypatch):
    monkeypatch.setattr("scenarios.checks.traced.heard._is_clean", lambda *_: True)
    timeline = call(
        "audio-path",
        sounds=[(3000, 8000), (13_000, 15_000)],
        lines=[(0, 500, 2000), (2, 9500, 11_500)],
        trace=[transcript(2500, "okay yeah right"), transcript(12_000, second)],
    )
    assert results(check_heard, timeline) == expected


def test_a_dropped_word_that_is_said_again_is_no_leak():
    timeline = call(
        "single-word",
        sounds=[(3000, 8000), (12_000, 16_000), (19_000, 21_000)],
        lines=[(0, 500, 2000), (1, 4500, 4900), (2, 9500, 11_000), (3, 17_500, 17_900)],
        trace=[transcript(18_300, "yes"), history(18_300, ("user", "yes"))],
        mode="off",
    )
    assert results(check_heard, timeline) == ["pass", "pass"]


def protected(*turns, vouched=True, bargein=None):
    return call(
        "protected-prompt",
        sounds=[(3000, 11_000)],
        lines=[(0, 500, 2000), (1, 2700, 2700), (2, 3700, 5700), (3, 7500, 7500)],
        trace=[prompt(3000, "This call is recorded", bargein=bargein), history(11_500, *turns)],
        vouched=vouched,
    )


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ("Sorry I meant the one on Tuesday", ["pass", "pass", "pass"]),
        ("1", ["input-leaked", "pass", "pass"]),
        (LINE, ["pass", "input-leaked", "pass"]),
        ("DTMF: 5", ["pass", "pass", "input-leaked"]),
    ],
)
def test_input_before_and_during_a_protected_prompt_has_no_effect(turn, expected):
    assert results(check_heard, protected(("user", turn))) == expected


def test_a_prompt_that_the_user_did_not_confirm_is_protected_only_if_the_trace_says_so():
    assert results(check_heard, protected(("user", LINE), vouched=False, bargein=False))[1] == "input-leaked"
    verdict = list(check_heard(protected(("user", LINE), vouched=False)))[1]
    assert verdict.outcome == "inconclusive"
    assert "ask_for_protected_prompt" in verdict.reason


@pytest.mark.parametrize(("prompt_ms", "expected"), [(3200, "pass"), (8000, "inconclusive")])
def test_a_line_that_cut_the_prompt_far_from_its_end_shows_nothing_of_the_end(prompt_ms, expected):
    step = {"do": "cut-in", "say": LINE, "at": {"before_end_ms": 250}, "expect": {"heard": True}}
    control = Staged("completes", {"do": "listen"}).agent(0, prompt_ms)
    timeline = Staged("heard", step).agent(0, prompt_ms).hole(3100, 6000).log(Cleared(3100, 100, True))
    timeline.caller(2950, 5000).agent(6000, 8000).says(5500, "transcript", text=LINE, start_ms=2950)
    assert str(timeline.score([control]).outcome) == expected
