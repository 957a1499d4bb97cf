import re
from datetime import timedelta
from itertools import product
from pathlib import Path

from orchestrator.store.db.readonly import read_only
from tests.support.simulated import START, write_run

EXAMPLE = (Path(__file__).parents[3] / "examples" / "flaky-failures.sql").read_text("utf-8")
RECIPES = dict(re.findall(r"^-- (.+\?)\n(?:-- .*\n)*([^;]+);", EXAMPLE, re.MULTILINE))
PATHS = {
    "clean": {"device": "handset", "codec": "g711-ulaw", "echo_loss_db": 40},
    "mobile": {"device": "handset", "codec": "gsm-fr", "echo_loss_db": 39.9},
    "speaker": {"device": "speakerphone", "codec": "g711-ulaw", "echo_loss_db": 10},
}


def calls_of(version):
    """Twenty calls on each path. In version 2, the fifteen on the speaker under the most load fail."""
    return [
        {
            **{"preset": preset, **PATHS[preset], "agent_version": version, "metadata.model": f"m{version}"},
            **{"concurrent_calls": 4 if n < 5 else 12, "endpointing_ms": 400},
            "applied_endpointing_ms": 800 if n == 0 else 400,
            "failure_kind": "self-interrupted" if (version, preset) == ("2", "speaker") and n >= 5 else None,
        }
        for preset, n in product(PATHS, range(20))
    ]


def test_every_recipe_gives_the_answer_that_was_built_in(db, db_url):
    unjudged = {"preset": "speaker", **PATHS["speaker"], "outcome": "error"}
    write_run(db, [*calls_of("1"), unjudged])
    write_run(db, calls_of("2"), started_at=START + timedelta(days=1))

    assert len(RECIPES) == EXAMPLE.count(";")
    answers = {}
    for title, query in RECIPES.items():
        with read_only(db_url, query) as result:
            answers[title] = list(result.rows)

    factors = [(*row[:4], *map(float, row[4:])) for row in answers.pop("Which factor, of all of them?")]
    assert factors[:3] == [
        ("device", "speakerphone", None, 40, 15 / 40, 0),
        ("echo_loss_db", None, 10, 40, 15 / 40, 0),
        ("preset", "speaker", None, 40, 15 / 40, 0),
    ]
    assert ("metadata.model", "m2", None, 60, 15 / 60, 0) in factors
    assert [row[:4] for row in answers.pop("When did it begin?")] == [
        ("1", '{"model": "m1"}', 60, 0),
        ("2", '{"model": "m2"}', 60, 15),
    ]
    assert answers == {
        "Which device and codec?": [
            ("speakerphone", "g711-ulaw", 40, 15),
            ("handset", "g711-ulaw", 40, 0),
            ("handset", "gsm-fr", 40, 0),
        ],
        "Where is the threshold?": [(10, 40, 15), (30, 40, 0), (40, 40, 0)],
        "Can two factors be told apart?": [("speakerphone", "g711-ulaw")],
        "Which cells are flaky?": [("interrupt", "calm", "speaker", "phone", "2", 20, 15)],
        "Is it load, or one worker?": [("w1", 0, 30, 0), ("w1", 10, 90, 15)],
        "Did the agent apply its settings?": [("phone", 400, 800, 6)],
    }


def test_the_effect_of_a_swept_condition_is_not_taken_for_flakiness(db, db_url):
    write_run(db, [{"snr_db": 5, "failure_kind": "did-not-stop"}, {"snr_db": 30}] * 3)

    with read_only(db_url, RECIPES["Which cells are flaky?"]) as result:
        assert list(result.rows) == []
