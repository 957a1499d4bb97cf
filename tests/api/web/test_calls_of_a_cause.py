import csv
import html
import re

import pytest

from tests.orchestrator.analysis.test_causes import drawn
from tests.support.pages import text_of
from tests.support.rest import client_on
from tests.support.simulated import write_run


@pytest.mark.parametrize(
    ("axes", "causes"),
    [
        (
            {"snr_db": [None, 40, 20, 5], "settings.vad": ["a", "b", "c"]},
            [lambda call: call["snr_db"] in (None, 40), lambda call: call["settings.vad"] == "b"],
        ),
        ({"echo_loss_db": lambda rng: rng.uniform(5, 60)}, [lambda call: call["echo_loss_db"] < 20]),
        ({"endpointing_ms": [None, 300, 700]}, [lambda call: call["endpointing_ms"] is None]),
    ],
)
def test_each_cause_links_to_exactly_the_failures_that_it_counts(db, tmp_path, axes, causes):
    calls = drawn(200, lambda call: any(cause(call) for cause in causes), **axes)
    run_id = write_run(db, calls)

    with client_on(db, tmp_path) as client:
        links = re.findall('href="([^"]*)#calls">List all ([0-9]+)', client.get(f"/runs/{run_id}").text)
        listed = []
        for link, count in links:
            path, _, query = html.unescape(link).partition("?")
            assert f"{count} of 200 calls" in text_of(client.get(f"{path}?{query}"))
            listed += csv.DictReader(client.get(f"{path}/calls.csv?{query}").text.splitlines())
        assert "no cause '9'" in text_of(client.get(f"/runs/{run_id}?cause=9"), 422)

    assert len(links) == len(causes)
    failed = [f"{run_id}-{n}" for n, call in enumerate(calls, 1) if call["failure_kind"]]
    assert sorted(row["call_id"] for row in listed) == sorted(failed)
