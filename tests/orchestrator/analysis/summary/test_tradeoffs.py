import io
import json
from dataclasses import replace

from rich.console import Console

from api.views.terminal import print_summary
from orchestrator.analysis.report import write_json
from orchestrator.analysis.summary.tradeoffs import find_tradeoffs
from orchestrator.spec import AgentIdentity, AgentSettings, GateRules
from personas.model import Persona
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict
from tests.support.specs import make_route, make_spec
from tests.support.stored import ERROR, PASS, scored_run


def check(name, kind=None, value=None):
    return Verdict(name, Outcome.FAIL if kind else Outcome.PASS, "", 0, 1, value, kind and FailureKind(kind))


def scoring(*verdicts, **measures):
    kind = next((each.failure_kind for each in verdicts if each.failure_kind), None)
    return Scoring(Outcome.FAIL if kind else Outcome.PASS, "", verdicts, kind, **measures)


def hesitations(pauses_ms, thresholds_ms, repeats=10):
    """An agent that cuts off any pause longer than its threshold, and otherwise takes 100 ms more."""
    return [
        (
            make_spec(persona=Persona(name=persona), settings=AgentSettings(endpointing_ms=ms)),
            scoring(check("waits", "cut-off-caller"), reply_ms=1)
            if pause_ms > ms
            else scoring(check("waits"), reply_ms=ms + 100),
        )
        for persona, pause_ms in pauses_ms.items()
        for ms in thresholds_ms
        for _ in range(repeats)
    ]


def windows(verdicts_by_value):
    return [
        (make_spec(settings=AgentSettings(custom={"window": value})), scoring(*verdicts, stop_ms=stop_ms))
        for value, (stop_ms, *verdicts) in verdicts_by_value.items()
        for _ in range(10)
    ]


def tradeoffs(db, results):
    run_id = scored_run(db, results)
    with db.read() as connection:
        return find_tradeoffs(connection, run_id)


def test_the_shortest_threshold_that_outlasts_each_personas_pause_is_recommended(db):
    results = hesitations({"brisk": 200, "slow": 600}, [300, 700, 1100])
    void = results[0][0], replace(ERROR, verdicts=(check("waits", "cut-off-caller"),), reply_ms=9000)
    run_id = scored_run(db, [*results, void])

    write_json(db, run_id, report := io.BytesIO())
    print_summary(db, run_id, Console(file=(text := io.StringIO()), width=80))

    [found] = json.loads(report.getvalue())["tradeoffs"]
    assert [
        (p["value"], p["mistakes"]["count"], p["mistakes"]["of"], p["latency_ms"]["p50"])
        for p in found["overall"]["points"]
    ] == [(300, 10, 20, 400), (700, 0, 20, 800), (1100, 0, 20, 1200)]
    assert found["overall"]["recommended"] == 700
    assert {name: c["recommended"] for name, c in found["by_persona"].items()} == {"brisk": 300, "slow": 700}
    assert "Use 700." in text.getvalue()
    assert "For brisk alone, use 300." in text.getvalue()


def test_a_value_that_fails_one_rare_persona_is_not_recommended(db):
    results = hesitations({"brisk": 200}, [300, 700], 40) + hesitations({"slow": 600}, [300, 700], 2)

    [found] = tradeoffs(db, results)

    assert found.overall.points[0].mistakes.rate < 0.05
    assert found.overall.recommended == 700


def test_with_no_recommendation_the_reason_is_given(db):
    stop, ignored = check("stop", value=300), check("ignores", value=0)
    cases = {
        "Every value has too many cut-offs": hesitations({"slow": 900}, [300, 700], 3),
        "Too few calls": hesitations({"slow": 600}, [300, 700], 3),
        "No call tested for cut-offs": [(spec, PASS) for spec, _ in hesitations({"a": 0}, [300, 700], 1)],
        "No other value is clearly worse": windows({"a": (300, stop, ignored), "b": (305, stop, ignored)}),
    }

    for reason, results in cases.items():
        [found] = tradeoffs(db, results)
        assert found.overall.recommended is None
        assert found.overall.reason.startswith(reason)
    assert tradeoffs(db, hesitations({"a": 0}, [300], 1)) == []


def test_a_custom_setting_trades_false_stops_for_stop_latency_and_never_stopping_does_not_win(db):
    stop, ignored = check("stop", value=1), check("ignores", value=0)
    results = windows(
        {
            0: (100, stop, check("ignores", "stopped-for-noise")),
            200: (300, stop, ignored),
            400: (500, stop, ignored),
            9000: (None, check("stop", "did-not-stop"), ignored),
        }
    )

    write_json(db, scored_run(db, results), report := io.BytesIO())

    [found] = json.loads(report.getvalue())["tradeoffs"]
    assert (found["setting"], found["overall"]["recommended"]) == ("settings.window", 200)
    assert [(p["mistakes"]["rate"], p["latency_ms"]["p50"]) for p in found["overall"]["points"]] == [
        (1, 100),
        (0, 300),
        (0, 500),
        (0, "Infinity"),
    ]


def changed(results, **parts):
    return [(spec.model_copy(update=parts), result) for spec, result in results]


def test_a_value_that_fails_one_rare_route_is_not_recommended(db):
    rare = changed(hesitations({"calm": 600}, [300, 700], 2), route=make_route("pstn"))

    [found] = tradeoffs(db, hesitations({"calm": 200}, [300, 700], 40) + rare)

    assert found.overall.points[0].mistakes.rate < 0.05
    assert found.overall.recommended == found.by_persona["calm"].recommended == 700


def test_a_baseline_version_dialled_alongside_has_no_say(db):
    old, new = (
        changed(
            hesitations({"calm": ms}, [300, 700]), agent=AgentIdentity(name="clinic-bot", version=version)
        )
        for version, ms in (("1", 900), ("2", 200))
    )
    run_id = scored_run(db, old + new, gate=GateRules(baseline="version:1"))

    with db.read() as connection:
        [found] = find_tradeoffs(connection, run_id)

    assert (found.overall.recommended, found.overall.points[0].mistakes.of) == (300, 10)


def test_the_quickest_value_is_not_recommended_if_it_fails_calls_in_another_way(db):
    stop, ignored = check("stop", value=1), check("ignores", value=0)
    results = windows({0: (100, stop, ignored, check("waits", "cut-off-caller")), 200: (300, stop, ignored)})

    [found] = tradeoffs(db, results)

    assert found.overall.recommended == 200
    assert found.overall.reason.endswith("failed in other ways: 0.")


def test_too_few_calls_to_recommend_still_give_a_best_guess_and_the_calls_that_would_settle_it(db):
    def guess_after(repeats):
        return tradeoffs(db, hesitations({"slow": 600}, [300, 700, 1100], repeats))[0].overall.guess

    run_id = scored_run(db, hesitations({"slow": 600}, [300, 700, 1100], 3))
    print_summary(db, run_id, Console(file=(text := io.StringIO()), width=200))
    guess = guess_after(3)

    assert (guess.best, guess.runner_up) == (700, 1100)
    assert 0.5 < guess.confidence < 0.9
    assert "Best guess: 700." in text.getvalue()
    assert f"The runner-up is 1100. About {guess.more_calls} more calls would" in text.getvalue()
    # They go to the two values that are still in the running.
    assert guess_after(3 + guess.more_calls // 2).more_calls == 0
    assert guess_after(2 + guess.more_calls // 2).more_calls > 0


def test_a_guess_is_not_led_by_speed_to_a_value_that_is_untested_never_stops_or_fails_some_callers(db):
    stop, ignored = check("stop", value=1), check("ignores", value=0)
    untested = [
        (spec, scoring(reply_ms=spec.settings.endpointing_ms)) for spec, _ in hesitations({"a": 0}, [3, 7])
    ]
    deaf = windows({0: (None, check("stop", "did-not-stop"), ignored), 200: (900, stop, ignored)})[7:13]
    rare = hesitations({"brisk": 200}, [300, 700], 40) + hesitations({"slow": 600}, [300, 700], 2)

    guesses = [tradeoffs(db, results)[0].overall.guess for results in (untested, deaf, rare)]

    assert [guess and guess.best for guess in guesses] == [None, 200, 700]
    assert guesses[2].confidence > 0.9
