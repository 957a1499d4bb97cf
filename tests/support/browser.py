"""Real Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WAIT_MS = 90_000


@contextmanager
def chromium():
    """Skips where there is none."""
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@contextmanager
def page_in(browser, *, statuses=(), **options):
    """Fails on any console error, but for an answer with one of `statuses`. `options` are Playwright's."""
    errors = []

    def note(message):
        if message.type == "error" and not any(f"a status of {each} " in message.text for each in statuses):
            errors.append(f"{message.text} at {message.location['url'][:200]}")

    with browser.new_context(**options) as context:
        context.set_default_timeout(WAIT_MS)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert not errors, errors


@contextmanager
def open_page(**options):
    with chromium() as browser, page_in(browser, **options) as page:
        yield page
