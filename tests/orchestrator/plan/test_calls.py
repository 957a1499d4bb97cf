from collections import Counter
from itertools import islice, product

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.plan.matrix.library import load_preset
from orchestrator.plan.planner import plan_matrix
from orchestrator.plan.probes import plan_check

URL = "ws://127.0.0.1:8765/ws"
SENDS = {"parameters": {"ms": "{endpointing_ms}"}}


def test_a_minimal_matrix_gets_the_defaults(matrix):
    plan = plan_matrix(matrix())

    *controls, call = plan.calls()

    assert (plan.name, plan.call_count, plan.control_count, plan.max_concurrent_calls) == ("bot", 1, 2, 2)
    assert (call.persona.name, call.conditions.name, call.settings.bargeintype) == ("calm", "clean", None)
    assert (call.route.wire_codec, call.route.rate_hz) == ("g711-ulaw", 8000)
    assert [control.purpose for control in controls] == ["control", "control"]
    assert controls[0].seed != controls[1].seed


def test_every_cell_is_placed_once_per_repeat_in_an_order_fixed_by_the_seed(matrix, calls):
    axes = {"persona": ["calm", "impatient"], "preset": ["clean", "car"], "endpointing_ms": [300, 500, 700]}

    def order(seed):
        placed = calls(matrix(axes, SENDS, repeats=3, seed=seed))
        return [(c.persona.name, c.conditions.name, c.settings.endpointing_ms, c.repeat) for c in placed]

    assert sorted(order(1)) == sorted(product(*axes.values(), range(3)))
    assert order(1) == order(1) != order(2)


def test_a_plan_gives_the_same_calls_each_time_and_a_fresh_seed_unless_told(matrix):
    unseeded = matrix({"snr_db": {"min": 0, "max": 30}}, repeats=5, seed=None)
    plan = plan_matrix(unseeded)

    assert list(plan.calls()) == list(plan.calls()) == list(plan_matrix(unseeded, seed=plan.seed).calls())
    assert len({plan_matrix(unseeded).seed for _ in range(3)}) > 1


def test_settings_routes_and_list_positions_leave_the_audio_alone(matrix, calls):
    leaky = {"name": "leaky", "echo_loss_db": {"min": 10, "max": 40}}
    small = matrix({"preset": leaky}, repeats=4)
    routes = {name: {"protocol": "twilio", "url": URL} | SENDS for name in "ab"}
    axes = {"preset": ["car", leaky], "endpointing_ms": [300, 700]}
    large = matrix(axes, agent={"routes": routes}, repeats=4)

    def audio(mapping):
        return {(c.repeat, c.seed, c.conditions) for c in calls(mapping) if c.conditions.name == "leaky"}

    assert audio(small) == audio(large)
    assert len({conditions.echo_loss_db for _, _, conditions in audio(small)}) == 4
    assert all(0 <= seed < 2**53 for _, seed, _ in audio(small))


def test_calls_share_their_parts(matrix, calls):
    placed = calls(matrix({"endpointing_ms": [300, 700], "preset": ["clean", "car"]}, SENDS, repeats=5))

    expected = {"route": 2, "settings": 2, "conditions": 2, "persona": 1, "script": 1, "agent": 1}
    assert {part: len({id(getattr(call, part)) for call in placed}) for part in expected} == expected


def test_a_spec_survives_being_stored(matrix, calls):
    axes = {"preset": "car", "noise": [["pink", "road"]], "settings.on": True, "snr_db": {"min": 1, "max": 9}}
    (call,) = calls(matrix(axes))

    assert type(call).model_validate_json(call.model_dump_json()) == call


def test_preset_fields_are_laid_over_the_preset(matrix, calls):
    axes = {"preset": "car", "echo_loss_db": [None, 30], "noise": ["pink", ["road", "pink"]]}

    placed = [call.conditions for call in calls(matrix(axes))]

    expected = set(product([None, 30], [("pink",), ("pink", "road")]))
    assert {(conditions.echo_loss_db, conditions.noise) for conditions in placed} == expected
    assert {(c.name, c.device) for c in placed} == {("car", load_preset("car").device)}


def test_under_hotword_the_caller_says_the_hotword(matrix, calls):
    route, agent = {"parameters": {"on": "{bargeintype}"}}, {"dialogue": {"hotwords": ["operator"]}}

    placed = calls(matrix({"bargeintype": ["speech", "hotword"]}, route, agent))

    says_it = {call.settings.bargeintype: call.script.steps[0].say == "operator" for call in placed}
    assert says_it == {"speech": False, "hotword": True}


def test_a_route_may_have_its_own_version(matrix, calls):
    route = {"protocol": "twilio", "url": URL}
    agent = {"version": "1", "routes": {"old": route, "new": route | {"version": "2"}}}

    assert {c.route.name: c.agent.version for c in calls(matrix(agent=agent))} == {"old": "1", "new": "2"}


AXES = {"settings.a": [1, 2, 3], "settings.b": ["x", "y"], "settings.c": [True, False]}
RULES = st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in AXES.items()})


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(RULES.filter(bool), max_size=4))
def test_exclusions_drop_exactly_the_cells_that_match(rules):
    route = {"protocol": "twilio", "url": URL + "/{settings.a}/{settings.b}/{settings.c}"}
    mapping = {
        "agent": {"name": "bot", "routes": {"r": route}},
        "matrix": {"scenario": "interrupt", **AXES, "exclude": rules[:2]},
        "exclude": rules[2:],
    }
    cells = [dict(zip(AXES, values, strict=True)) for values in product(*AXES.values())]
    kept = [tuple(cell.values()) for cell in cells if not any(r.items() <= cell.items() for r in rules)]

    try:
        placed = [c for c in plan_matrix(mapping).calls() if c.purpose == "test"]
    except InputError:
        placed = []

    assert Counter(tuple(call.settings.custom.values()) for call in placed) == Counter(kept)


def test_control_calls_cover_each_custom_setting_with_the_first_of_everything_else(matrix):
    route = {"parameters": {"ms": "{endpointing_ms}", "voice": "{settings.voice}"}}
    axes = {"persona": ["impatient", "calm"], "preset": "car", "snr_db": 5, "endpointing_ms": [700, 300]}
    plan = plan_matrix(matrix(axes | {"settings.voice": ["a", "b", "c"]}, route))

    controls = list(islice(plan.calls(), plan.control_count))

    assert [c.route.parameters for c in controls] == [{"ms": "700", "voice": voice} for voice in "abc"]
    assert {(c.purpose, c.script.name, c.persona.name) for c in controls} == {
        ("control", "control", "impatient")
    }
    assert {c.conditions for c in controls} == {load_preset("clean").draw(0)}
    assert plan.call_count == 12


def test_control_calls_stop_at_eight_and_never_use_an_excluded_setting(matrix):
    axes = {"settings.n": list(range(20)), "exclude": [{"settings.n": [0, 2]}]}
    plan = plan_matrix(matrix(axes, {"parameters": {"n": "{settings.n}"}}))

    asked = [call.settings.custom["n"] for call in plan.calls() if call.purpose == "control"]

    assert asked == [1, 3, 4, 5, 6, 7, 8, 9]


def test_a_million_calls_are_planned_without_being_made(matrix):
    axes = {"endpointing_ms": list(range(1000)), "settings.n": list(range(1000))}
    plan = plan_matrix(matrix(axes, {"url": URL + "?n={settings.n}"} | SENDS))

    assert plan.call_count == 1_000_000
    assert next(islice(plan.calls(), plan.control_count, None)).purpose == "test"


def test_the_estimate_adds_up_steps_and_divides_by_the_cap_with_the_control_calls_first(matrix):
    steps = [{"do": "cut-in", "say": "Wait", "prompt": "greeting"}, {"do": "listen"}]
    scenarios = [{"name": "short", "check": "stop", "steps": steps}]
    scenarios.append({"name": "long", "check": "stop", "steps": steps + steps[1:] * 5})

    plan = plan_matrix(matrix({"scenario": scenarios}, repeats=10, limits={"max_call_s": 50}))

    cut_in_s, listen_s, closing_s = round(1.5 + 1.2 + 0.35), 10, 3
    tests_s, question_s, idle_s = 10 * (cut_in_s + listen_s + closing_s) + 10 * 50, 13 * 0.35, 1.5 + 6 + 10
    first_s = round(listen_s + question_s + idle_s + 7 + closing_s)  # It stays silent for 17 s.
    second_s = round(idle_s + listen_s + 1.5 + 1 + question_s + closing_s)
    assert plan.estimated_call_s == first_s + second_s + tests_s
    assert plan.estimated_wall_s == max(first_s, second_s) + tests_s / 2


def test_a_check_is_the_control_calls_and_one_clean_question_on_each_route(matrix):
    routes = {name: {"protocol": "twilio", "url": URL} | SENDS for name in "ab"}
    plan = plan_matrix(matrix({"preset": "car", "endpointing_ms": [700, 300]}, agent={"routes": routes}))

    checks = plan_check(plan)

    assert [*checks] == ["a", "b"]
    for route, calls in checks.items():
        assert [(c.route.name, c.route.parameters) for c in calls] == [(route, {"ms": "700"})] * 3
        assert {(c.purpose, c.conditions.name) for c in calls} == {("check", "clean")}
        assert [c.script for c in calls[:2]] == [c.script for c in plan.calls() if c.purpose == "control"][:2]
        cut_in, turn = calls[2].script.steps
        assert (cut_in.prompt, cut_in.at.into_ms) == ("greeting", 1000)
        assert turn.say == ("Hello, can you tell me your opening hours?",)
