"""What only a browser does. The server has no workers, so nothing is dialled."""

import socket
import threading

import anyio
import pytest
import uvicorn
from playwright.sync_api import expect

from api.server import create_app
from orchestrator.store.calls.runs import cancel_run
from tests.support.browser import WAIT_MS, chromium, page_in
from tests.support.cli import wait_for
from tests.support.heard import SPY, heard_run, talked_over
from tests.support.housekeeping import context_on
from tests.support.pages import MATRIX_TEXT
from tests.support.rest import NoWorkers
from tests.support.specs import make_route, make_spec
from tests.support.stored import PASS, rows, scored_run

LOCAL = make_route(url="ws://127.0.0.1:8765/ws")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def posts():
    """The paths of the forms that have been answered."""
    return []


@pytest.fixture
def page(browser, lite_db, tmp_path, posts):
    app, second_click = create_app(context_on(lite_db, tmp_path), NoWorkers()), threading.Event()

    async def slow(scope, receive, send):
        """Holds the answer to the first form until a second arrives, as a distant server would."""

        async def held(message):
            if scope["method"] == "POST" and message["type"] == "http.response.start":
                posts.append(scope["path"])
                if len(posts) == 1:
                    await anyio.to_thread.run_sync(second_click.wait, 30)
                second_click.set()
            await send(message)

        await app(scope, receive, held)

    server = uvicorn.Server(uvicorn.Config(slow, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with page_in(browser, base_url=f"http://127.0.0.1:{listener.getsockname()[1]}") as page:
                yield page
        finally:
            server.should_exit = True
            thread.join()


def click_twice(page, posts, name):
    button = page.get_by_role("button", name=name)
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    wait_for(lambda: posts, 30)
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    wait_for(lambda: len(posts) == 2, 30)


def test_a_double_click_adds_one_schedule_and_a_fresh_form_another(page, posts, lite_db):
    page.goto("/schedules/new")
    page.fill("#matrix", MATRIX_TEXT)

    click_twice(page, posts, "Add the schedule")

    expect(page).to_have_url("/schedules", timeout=WAIT_MS)
    assert rows(lite_db, "SELECT count(*) FROM schedules") == [(1,)]
    page.goto("/schedules/new")
    page.fill("#matrix", MATRIX_TEXT)
    page.get_by_role("button", name="Add the schedule").click()
    page.wait_for_url("/schedules")
    assert rows(lite_db, "SELECT count(*) FROM schedules") == [(2,)]


def test_a_double_click_replays_once_and_a_fresh_page_again(page, posts, lite_db, tmp_path):
    call_id = heard_run(lite_db, tmp_path, [(make_spec(route=LOCAL), *talked_over(900))]) + "-1"
    replays = "SELECT id FROM calls WHERE purpose = 'replay'"
    page.goto(f"/calls/{call_id}")

    click_twice(page, posts, "Replay this call")

    [(replay_id,)] = rows(lite_db, replays)
    expect(page).to_have_url(f"/calls/{replay_id}", timeout=WAIT_MS)
    page.goto(f"/calls/{call_id}")
    page.get_by_role("button", name="Replay this call").click()
    wait_for(lambda: len(rows(lite_db, replays)) == 2, 30)


@pytest.mark.parametrize(("button", "length_s"), [("the call that passed", 40), ("the failing moment", 30)])
def test_pause_then_play_goes_on_with_the_same_call(page, lite_db, tmp_path, button, length_s):
    calls = [
        (make_spec(repeat=1), *talked_over(900, length_ms=30_000)),
        (make_spec(repeat=2), *talked_over(200, length_ms=40_000)),
    ]
    page.add_init_script(SPY)
    page.goto(f"/calls/{heard_run(lite_db, tmp_path, calls)}-1")
    # On the page's own clock, so that a slow machine cannot let the clip run out first.
    page.evaluate("""() => {
      const toggle = document.querySelector(".player-toggle");
      const timer = setInterval(() => {
        const last = started.at(-1);
        if (last && last.source.context.currentTime > last.when + 0.4) clearInterval(timer), toggle.click();
      }, 10);
    }""")
    page.get_by_role("button", name=f"Play {button}").click()
    page.wait_for_function(
        "() => started.length && document.querySelector('.player-toggle').textContent == 'Play'"
    )
    paused_s = float(page.inner_text(".player-clock").split()[0])

    page.click(".player-toggle")

    page.wait_for_function("() => started.length == 4")
    first, _, resumed, _ = page.evaluate("started.map((each) => [each.source.buffer.duration, each.offset])")
    assert resumed == [pytest.approx(length_s, abs=0.01), pytest.approx(paused_s, abs=0.01)]
    assert paused_s > first[1]


def test_a_link_from_a_mail_opens_the_cancelled_run_of_a_branch_with_a_slash(page, lite_db):
    run_id = scored_run(lite_db, [PASS, (make_spec(repeat=2), None)], labels={"branch": "feature/progress"})
    cancel_run(lite_db, run_id)

    for branch in ("feature/progress", "feature%2Fprogress"):
        assert page.goto(f"/runs/latest:branch={branch}?utm_source=mail").status == 200

        assert page.locator("h2").first.inner_text().endswith("cancelled The run was cancelled.")
        assert run_id in page.inner_text(".about")
