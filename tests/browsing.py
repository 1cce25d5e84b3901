"""What the tests of the console do in a browser."""

import re

import pytest

in_both = pytest.mark.parametrize("page", ["chromium", "firefox-esr"], indirect=True)


def start(site, **settings):
    worker, url = site.worker(), str(site.serve(**settings).base_url)
    worker.until_ready()
    site.settle_tallies()
    return url


def press(page, name):
    page.evaluate("sessionStorage.clear()")  # Or two quick presses in one place are a double click.
    with page.expect_navigation():
        page.locator("main :is(a, button)").filter(
            has_text=re.compile(rf"^\s*{name}")
        ).first.click()
