"""Every page and every reading route, for text calls and for scored recordings."""

import json
import re
from contextlib import contextmanager

import numpy as np
import pytest

from reference_agent.text import text_routes
from tests.support import mixtures
from tests.support.cli import talkover
from tests.support.pages import form_actions, site_in, text_of
from tests.support.texts import order_case, serving, text_matrix

MARKUP = "<i/bad>"
FILE = "<i bad>.wav"


def run_in_text(folder):
    cases = [order_case("004410") | {"name": MARKUP}]
    cases[0]["transcript"] += f" {MARKUP}"
    with serving(text_routes()) as url:
        route = {"parameters": {"faults": "{settings.faults}"}}
        axes = {"perturbation": "digits-as-words", "settings.faults": ["writes-twice", "over-asks", ""]}
        (folder / "m.json").write_text(json.dumps(text_matrix(f"{url}/text", cases, route=route, **axes)))
        return talkover(folder, "run", "m.json")


def score_recordings(folder):
    rng, voices = np.random.default_rng(1), [mixtures.synthesised(name) for name in ("calm", "formal")]
    for name, stop_ms in ((FILE, 1500), ("quick.wav", 300)):
        call = mixtures.conversation(*voices, [stop_ms], rng, caller_ms=2000)
        mixtures.save(call, mixtures.Conditions(), folder / name, rng)
    return talkover(folder, "score", FILE, "quick.wav")


@contextmanager
def site_of(make, folder):
    code, output = make(folder)
    assert code in (0, 1), output
    with site_in(folder / ".talkover") as (client, _):
        client.calls = client.get("/v1/calls").json()["items"]
        client.run_id = client.calls[0]["run_id"]
        client.failed = next(call for call in client.calls if call["outcome"] == "fail")["call_id"]
        yield client


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    with site_of(run_in_text, tmp_path_factory.mktemp("text")) as client:
        yield client


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    with site_of(score_recordings, tmp_path_factory.mktemp("recorded")) as client:
        yield client


@pytest.fixture(params=["text", "recorded"])
def site(request):
    return request.getfixturevalue(request.param)


def test_every_link_leads_to_a_page_that_shows_markup_as_text(site):
    seen, left = set(), {"/", "/history"}
    while left:
        seen.add(path := left.pop())
        response = site.get(path)

        assert response.status_code == 200, (path, response.text)
        if "html" in response.headers["content-type"]:
            assert not re.search("<i[/ ]bad", response.text), path
            links = {each.replace("&amp;", "&") for each in re.findall('href="(/[^"#]*)', response.text)}
            # A filtered list links to itself with more filters.
            left |= (links if "?" not in path else set()) - seen

    assert {f"/calls/{call['call_id']}" for call in site.calls} <= seen
    assert f"/v1/runs/{site.run_id}/report.html" in seen


def test_every_route_that_reads_a_run_or_a_call_answers(site):
    paths = site.get("/openapi.json").json()["paths"]
    reading = [path for path in paths if "get" in paths[path] and path.startswith(("/v1/runs", "/v1/ca"))]
    refused = {}
    for path in reading:
        response = site.get(path.replace("{id}", site.failed if "/calls/" in path else site.run_id))
        if response.status_code != 200:
            refused[path.rpartition("/")[2]] = response.json()["problems"][0]["cause"]

    assert len(reading) > 15
    # The run has no baseline and no webhook, and is no search.
    assert all(refused.pop(name) for name in ("comparison", "webhook", "search"))
    tracks = ("audio.flac", "caller.wav", "agent.wav", "events.json") * (site.calls[0]["kind"] == "text")
    assert refused == dict.fromkeys(tracks, "a text call has no recording")


def test_the_paths_numbers_are_null_where_nobody_set_or_measured_them(site):
    names = ("gain_db", "clip_dbfs", "distortion_pct", "loss_pct", "loss_burst_ms", "jitter_ms", "delay_ms")

    assert {call[name] for call in site.calls for name in names} == {None}


def test_a_text_runs_page_has_the_table_of_perturbations_and_nothing_to_hear(text):
    page = text_of(text.get(f"/runs/{text.run_id}"))

    assert re.search(r"digits-as-words 3 \d+% \(1 of \d\) \d+% \(1 of 3\)", page), page
    assert "Read a failure" in page
    assert not re.search("Hear|Listen", page)


def test_a_text_calls_page_and_route_hold_its_turns_and_tool_calls(text):
    (call,) = (
        c for c in text.calls if (c["failure_kind"], c["perturbation"]) == ("duplicate-write", "clean")
    )
    turns = text.get(f"/v1/calls/{call['call_id']}").json()["turns"]

    page, _, passed = text_of(text.get(f"/calls/{call['call_id']}")).partition("The nearest call that passed")

    assert [tool["name"] for turn in turns for tool in turn["tool_calls"]].count("cancel_order") == 2
    assert turns[0]["text"].endswith(f"004410 {MARKUP}")
    assert all(turn["text"] in page and turn["reply"] in page for turn in turns)
    assert [each.count("Calls the tool: cancel_order") for each in (page, passed)] == [2, 1]
    assert "persona" not in (page + passed).lower()


def test_a_recordings_page_names_its_file_plays_it_and_offers_no_replay(recorded):
    response = recorded.get(f"/calls/{recorded.failed}")

    assert f"recorded in {FILE}" in text_of(response)
    assert "Play the failing moment" in text_of(response)
    assert not [action for action in form_actions(response) if action.endswith("/replay")]
    assert "real call" in text_of(recorded.post(f"/calls/{recorded.failed}/replay"), 422)
