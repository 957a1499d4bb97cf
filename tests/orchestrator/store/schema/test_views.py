import json
from dataclasses import replace

from orchestrator.spec import AgentIdentity, AgentSettings, config_hasher
from orchestrator.store import queue
from orchestrator.store.calls.runs import create_run
from presets.model import Conditions
from scenarios.verdict import Outcome, Verdict
from tests.support.specs import make_plan, make_spec
from tests.support.stored import (
    ERROR,
    FAIL,
    INCONCLUSIVE,
    PASS,
    complete,
    elapse,
    ready_run,
    rows,
    scored_run,
    take,
)

SPEC = make_spec(
    agent=AgentIdentity(name="bot", version="1.4", metadata={"model": "x", "temperature": 0.5}),
    settings=AgentSettings(bargeintype="hotword", bargein=False, endpointing_ms=300, custom={"fast": True}),
    conditions=Conditions(
        name="leaky",
        device="phone",
        room="office",
        noise=("car", "pink"),
        snr_db=11,
        echo_loss_db=22,
        echo_delay_ms=33,
        codec="g711-alaw",
        loss_pct=4,
        jitter_ms=5,
    ),
)
TEXTS = {
    **{"echo_source": "acoustic", "echo_control": "off"},
    **{"agent": "bot", "agent_version": "1.4", "scenario": "interrupt", "persona": "calm", "preset": "leaky"},
    **{"device": "phone", "room": "office", "noise": "car+pink", "codec": "g711-alaw", "route": "phone"},
    **{"wire_codec": "g711-ulaw", "protocol": "twilio", "bargeintype": "hotword", "worker": "w1"},
    "config_hash": config_hasher(SPEC.agent)(SPEC.settings),
}
NUMBERS = {
    **{"snr_db": 11, "echo_loss_db": 22, "residual_echo_loss_db": 37, "loss_pct": 4, "jitter_ms": 5},
    **{
        "echo_delay_ms": 33,
        "gain_db": 0,
        "clip_dbfs": 0,
        "distortion_pct": 0,
        "loss_burst_ms": 40,
        "delay_ms": 0,
    },
    **{"endpointing_ms": 300, "lateness_ms": 1.5, "concurrent_calls": 1, "cpu_pressure": 0.25},
}


def test_call_results_shows_each_value_under_its_own_name(db):
    scored_run(db, [(SPEC, replace(FAIL, stop_ms=901, stop_after_match_ms=402, reply_ms=1203))])
    expected = {
        **TEXTS,
        **NUMBERS,
        **{"kind": "audio", "bargein": False, "kill_on_barge_in": None, "applied_bargeintype": None},
        **{"outcome": "fail", "failure_kind": "stopped-late", "reason": FAIL.reason, "attempts": 1},
        **{"stop_ms": 901, "stop_after_match_ms": 402, "reply_ms": 1203},
    }

    [(metadata, *values)] = rows(db, f"SELECT metadata, {', '.join(expected)} FROM call_results")

    assert dict(zip(expected, values, strict=True)) == expected
    assert json.loads(metadata) == SPEC.agent.metadata


def test_call_factors_holds_every_factor_with_the_users_own(db):
    scored_run(db, [(SPEC, PASS)])
    texts = {**TEXTS, "bargein": "false", "metadata.model": "x", "settings.fast": "true"}
    numbers = {**NUMBERS, "metadata.temperature": 0.5}

    found = rows(db, "SELECT name, text_value, number_value FROM call_factors")

    expected = [(name, text, None) for name, text in texts.items()]
    assert sorted(found) == sorted(expected + [(name, None, number) for name, number in numbers.items()])


def test_only_test_calls_count_toward_a_runs_results(db):
    others = [(make_spec(purpose="control"), FAIL), (make_spec(purpose="check"), FAIL)]
    scored_run(db, [*others, PASS, PASS, PASS, FAIL, INCONCLUSIVE, ERROR], labels={"a": "b"})

    assert rows(db, "SELECT count(*) FROM call_results") == [(6,)]
    assert rows(db, "SELECT purpose, count(*) FROM all_calls GROUP BY 1 ORDER BY 1") == [
        ("check", 1),
        ("control", 1),
        ("test", 6),
    ]
    counts = "SELECT labels, calls, passed, failed, inconclusive, errors, pass_rate FROM run_results"
    assert rows(db, counts) == [('{"a": "b"}', 6, 3, 1, 1, 1, 0.75)]


def test_every_attempt_is_kept_and_check_results_shows_the_one_that_counts(db):
    def stop(at_ms):
        return Verdict("stop", Outcome.PASS, "fine", at_ms, at_ms + 1, value=at_ms)

    ready_run(db, 1)
    complete(db, take(db)[0], replace(ERROR, verdicts=(stop(1),)), retry=True)
    elapse(db, 5)
    [again] = take(db)
    assert rows(db, "SELECT cpu_pressure FROM all_calls") == [(None,)]
    assert rows(db, "SELECT cpu_pressure FROM call_attempts ORDER BY attempt") == [(0.25,), (None,)]
    complete(db, again, replace(PASS, verdicts=(stop(30), stop(20))))

    assert rows(db, "SELECT attempt, outcome FROM call_attempts ORDER BY 1") == [(1, "error"), (2, "pass")]
    assert rows(db, "SELECT occurrence, value FROM check_results ORDER BY 1") == [(1, 20), (2, 30)]
    assert rows(db, "SELECT count(*) FROM verdicts") == [(3,)]


def test_a_call_that_never_rendered_is_an_error_row_with_its_factors(db):
    run_id = create_run(db, make_plan(1))
    [call_id] = queue.pending_renders(db, limit=1)

    for _ in range(2):
        queue.fail_call(db, call_id, "no voice \0\ud800")
    queue.mark_rendered(db, [call_id])

    found = rows(db, "SELECT outcome, reason, attempts, device, codec, route FROM call_results")
    assert found == [("error", "no voice \ufffd\ufffd", 0, "none", "none", "phone")]
    assert rows(db, "SELECT run_id, status, errors FROM run_results") == [(run_id, "finished", 1)]
