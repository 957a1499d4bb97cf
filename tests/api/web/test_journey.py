"""From a pasted matrix to the sound of a failure: a real browser, server and agent."""

import json

from api.cli.commands.demo import reference_agent
from tests.support.browser import chromium, page_in
from tests.support.cli import matrix
from tests.support.server import serve

TOKEN = "a-token-of-some-length"
# Notes, for each track that the page starts, the span that it plays and how loud that is.
LISTEN = """
window.played = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, fromS, lengthS) {
  const rate = this.buffer.sampleRate;
  const samples = this.buffer.getChannelData(0).subarray(fromS * rate, (fromS + lengthS) * rate);
  const peak = samples.reduce((most, each) => Math.max(most, Math.abs(each)), 0);
  played.push({ from_ms: 1000 * fromS, to_ms: 1000 * (fromS + lengthS), peak });
  return start.call(this, when, fromS, lengthS);
};
"""


def test_a_pasted_run_is_watched_to_its_end_and_its_failing_cell_leads_to_the_failing_moment(tmp_path):
    with (
        chromium() as browser,
        reference_agent("--fault", "never-stops") as await_url,
        serve(tmp_path, env={"TALKOVER_TOKEN": TOKEN}) as server,
        page_in(browser) as page,
    ):
        agent_url = await_url()
        page.add_init_script(LISTEN)
        page.goto(f"{server.url}/runs/new")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.get_by_label("Matrix").fill(json.dumps(matrix(agent_url, persona=["calm", "brisk"]), indent=2))
        page.get_by_role("button", name="Start the run").click()

        page.get_by_text("0 of 2 done").wait_for()
        page.get_by_text("The run failed its gate").wait_for(timeout=400_000)
        page.locator("td.failing a").first.click()
        page.get_by_role("heading", name="1 of 2 calls").wait_for()
        page.locator("#calls a[href^='/calls/']").click()
        page.get_by_role("button", name="Play the failing moment").click()

        call = page.request.get(page.url.replace("/calls/", "/v1/calls/")).json()
        (failed,) = (check for check in call["checks"] if check["failure_kind"] == "did-not-stop")
        page.wait_for_function(
            "ms => Number(document.querySelector('article.call').dataset.position) > ms",
            arg=failed["start_ms"],
        )
        tracks = page.evaluate("played")

    assert len(tracks) == 2
    for track in tracks:
        assert failed["start_ms"] - 3000 < track["from_ms"] <= failed["start_ms"] < track["to_ms"]
        assert track["peak"] > 0.01
