"""Helpers for the tests that use the console in a real browser."""

import re

import pytest

in_both = pytest.mark.parametrize("page", ["chromium", "firefox-esr"], indirect=True)


def start(site, **settings):
    worker, url = site.worker(), str(site.serve(**settings).base_url)
    worker.until_ready()
    site.settle_tallies()
    return url


def press(page, name):
    # Clear the console's memory of the last click. Otherwise the console would take two quick
    # clicks at the same position for a double click, and ignore the second.
    page.evaluate("sessionStorage.clear()")
    with page.expect_navigation():
        page.locator("main :is(a, button)").filter(
            has_text=re.compile(rf"^\s*{name}")
        ).first.click()
