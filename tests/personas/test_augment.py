"""A persona's `augment`: what is refused, what is drawn, and what it does to a line."""

from collections import Counter

import numpy as np
import pytest
from sqlalchemy import text

from orchestrator.analysis.causes.explanation import explain
from orchestrator.analysis.causes.model import Scope
from orchestrator.errors import InputError
from orchestrator.plan.matrix.library import Library
from orchestrator.plan.planner import plan_matrix
from orchestrator.store.db.database import open_database
from personas.augment import TRANSFORMS, draw, recipe
from personas.lines import augmented
from personas.model import Persona
from scenarios.verdict import FailureKind, Outcome, Scoring
from tests.support.stored import scored_run
from workers.render.cache import ArrayCache
from workers.render.stems import Studio

RATE_HZ = 8000
TIME_S = np.arange(RATE_HZ) / RATE_HZ
VOWEL = (sum(np.sin(2 * np.pi * 200 * n * TIME_S) / n for n in range(1, 18)) / 10).astype(np.float32)
PITCH = {"PitchShift": {"min_semitones": -4, "max_semitones": 4}}


def shaped(entry, seed=0):
    persona = Persona(name="p", augment=[entry])
    return augmented(VOWEL, persona, recipe(persona.augment, draw(persona.augment, seed)), RATE_HZ)


def calls_of(personas, repeats, **axes):
    route = {"protocol": "twilio", "url": "ws://127.0.0.1:1/ws", "parameters": {n: f"{{{n}}}" for n in axes}}
    agent = {"name": "a", "routes": {"ws": route}}
    axes |= {"scenario": "silent-caller", "persona": personas}
    plan = plan_matrix({"agent": agent, "matrix": axes, "repeats": repeats, "seed": 1})
    return [call for call in plan.calls() if call.purpose == "test"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("PitchShfit", "use PitchShift"),
        ({"AddBackgroundNoise": {"sounds_path": "x"}}, "reads files"),
        ({"name": "ApplyImpulseResponse", "ir_path": "x"}, "reads files"),
        ("Lambda", "runs other code"),
        ({"Mp3Compression": {"backend": "pydub"}}, "cannot be 'pydub'"),
        ({"PitchShift": {"min_semitone": 1}}, "use min_semitones"),
        ({"PitchShift": {"min_semitones": 6}}, "no semitones from 6 to 4"),
        ({"TimeStretch": {"max_rate": 50}}, "write 0.5 to 2"),
        ({"TimeStretch": {"p": "often"}}, "not a number"),
        ({"PitchShift": {}, "TimeStretch": {}}, "not one transform"),
    ],
)
def test_a_bad_transform_is_refused_with_its_place(entry, cause):
    with pytest.raises(InputError, match=cause) as raised:
        Library("persona", Persona).resolve({"name": "p", "augment": [PITCH, entry]}, "persona")

    assert [problem.field for problem in raised.value.problems] == ["persona.augment[1]"]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_transform_repeats_from_the_seed_and_leaves_a_line_that_starts_at_once_at_its_level(name):
    lines = [shaped(name, seed) for seed in range(6)]

    assert np.array_equal(lines[0], shaped(name, 0))
    assert len({line.tobytes() for line in lines}) > 1
    for line in lines:
        assert 10 * np.log10(np.mean(line**2)) == pytest.approx(-20, abs=0.1)
        for edge in line[:80], line[-80:]:
            assert 10 * np.log10(np.mean(edge**2)) > -20 - 28


def test_pitch_and_tempo_change_by_what_was_drawn():
    higher = shaped({"PitchShift": {"min_semitones": 4, "max_semitones": 4}})
    faster = shaped({"TimeStretch": {"min_rate": 1.25, "max_rate": 1.25}})

    assert np.abs(np.fft.rfft(higher, RATE_HZ)).argmax() == pytest.approx(200 * 2 ** (4 / 12), abs=6)
    assert len(faster) == pytest.approx(RATE_HZ / 1.25, rel=0.08)


def test_calls_draw_from_their_seed_whatever_the_agents_settings():
    persona = {"name": "p", "augment": [PITCH, {"BitCrush": {"p": 0.25}}]}
    calls = calls_of(persona, 400, endpointing_ms=[300, 700])
    drawn = {(call.seed, call.conditions.augment) for call in calls}
    pitches = Counter(dict(draws)["PitchShift.semitones"] for _, draws in drawn)

    assert len(drawn) == 400
    assert sorted(pitches) == [-4, -2, 0, 2, 4]
    assert min(pitches.values()) > 50
    assert sum(len(draws) == 2 for _, draws in drawn) == pytest.approx(100, abs=30)


def test_a_line_is_spoken_once_and_transformed_once_for_each_value(tmp_path, monkeypatch):
    spoken = []
    monkeypatch.setattr(
        "workers.render.stems.speak_line", lambda *_, take, **__: spoken.append(take) or VOWEL
    )
    studio = Studio(ArrayCache(tmp_path), lambda *_: {})
    calls = calls_of({"name": "p", "augment": [PITCH]}, 60)

    lines = {next(iter(studio.render(call).lines.values())).samples.tobytes() for call in calls}

    assert len(lines) == 5
    assert sorted(spoken) == [0, 1, 2]
    assert len(list(tmp_path.iterdir())) <= 3 + 3 * 5


@pytest.mark.parametrize(
    ("fails", "named"),
    [
        (
            lambda call: call.factors().get("augment.PitchShift.semitones", 0) >= 2,
            "augment.PitchShift.semitones",
        ),
        (lambda call: call.persona.name == "p", "persona"),
    ],
)
def test_explain_names_the_drawn_value_or_the_persona_whichever_the_calls_fail_by(tmp_path, fails, named):
    failed = Scoring(Outcome.FAIL, "deaf", failure_kind=FailureKind.DID_NOT_STOP)
    calls = calls_of(["calm", {"name": "p", "augment": [PITCH]}], 60)
    db = open_database(f"sqlite:///{tmp_path / 'talkover.db'}")
    run_id = scored_run(db, [(call, failed if fails(call) else Scoring(Outcome.PASS, "")) for call in calls])

    with db.read() as connection:
        (cause,) = explain(connection, Scope(run_id=run_id)).causes
        query = text("SELECT count(*) FROM call_factors WHERE name = 'augment.PitchShift.semitones'")
        assert connection.scalar(query) == 60
    db.close()
    assert list(cause.factors) == [named]
