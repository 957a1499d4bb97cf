import pytest

from api.cli.commands.results import misheard
from orchestrator.errors import InputError
from orchestrator.plan.inputs.cases import load_cases
from orchestrator.settings import Settings
from orchestrator.store import queue
from scenarios.script.cases import Case
from tests.support.specs import make_spec
from tests.support.stored import PASS, ready_run, take
from tests.support.traced import call, transcript
from workers.context import open_context

SAID = "Please cancel my appointment, my number is four seven two nine"
WRONG = "please council my appointment my number is 4 7 to 5"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Stores a run with a call for each transcript of the request."""
    monkeypatch.setenv("TALKOVER_HOME", str(tmp_path))
    context = open_context(Settings())

    def store(*transcripts):
        sounds, lines = (
            [(500, 2000), (9000, 11_000), (15_000, 16_000)],
            [(0, 4000, 8000), (1, 13_500, 14_000)],
        )
        traces = [[transcript(8500, text), transcript(14_500, "yes")] if text else [] for text in transcripts]
        calls = [call("misheard-request", sounds=sounds, lines=lines, trace=trace) for trace in traces]
        run_id = ready_run(context.db, [make_spec(script=c.script) for c in calls], max_concurrent_calls=10)
        for claim, each in zip(take(context.db), calls, strict=True):
            key = context.archive.save(f"{run_id}/{claim.attempt_id}", each.hearing.recording)
            queue.finish_attempt(context.db, claim.attempt_id, recording=key, lateness_ms=0)
            queue.save_scoring(context.db, claim.attempt_id, PASS)
        return run_id

    yield store
    context.db.close()


def test_each_wrong_transcript_becomes_one_case_and_another_spelling_of_the_number_is_not_wrong(
    stored, tmp_path
):
    run_id = stored("please cancel my appointment, my number is 4729", WRONG, WRONG)

    misheard(out=tmp_path / "out.jsonl")

    expected = Case(name=f"{run_id}-2-turn-1", transcript=WRONG, said=SAID, identifiers=["4729"])
    assert load_cases(tmp_path / "out.jsonl", "") == [expected]
    with pytest.raises(InputError, match="exists"):
        misheard(out=tmp_path / "out.jsonl")


def test_a_run_with_no_transcripts_is_refused_with_the_remedy(stored, tmp_path):
    stored(None)

    with pytest.raises(InputError, match="trace_url"):
        misheard(out=tmp_path / "out.jsonl")
