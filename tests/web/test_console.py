"""The dashboard in headless Chromium. SCREENSHOTS names a folder to save each state in."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import wait_for
from support import HAM, SAMPLE, SPAM, foreign, labelled

from smsfilter.producer import Message

HOSTILE = '<img src=x onerror="document.title=1"> <a href="https://x.example">https://x.example</a>'
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not program:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", problems.append)
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or problems.append(r.url))
    yield page
    page.close()
    assert problems == []


def shoot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_loading_empty_warming_up_and_redis_down_say_what_to_do(server, site, page):
    url, held = str(site.serve().base_url), []
    page.route("**/v1/metrics*", lambda route: held.append(route))
    page.goto(url)
    expect(page.locator("#loading")).to_be_visible()
    shoot(page, "loading")
    wait_for(lambda: page.wait_for_timeout(10) or held)[0].continue_()
    page.unroute("**/v1/metrics*")

    expect(page.locator("#notices")).to_contain_text("Start one: smsfilter worker")
    expect(page.locator("#review-text")).to_contain_text("Nothing to review")
    shoot(page, "empty")

    site.worker()
    site.client.send_many(labelled([(SPAM, True)] * 8 + [(HAM, False)] * 22))
    expect(page.locator("#notices")).to_contain_text("8/20 spam, 22/20 ham")
    shoot(page, "warming-up")

    server.kill()
    expect(page.locator("#status")).to_have_text("Redis is down")
    expect(page.locator("#notices")).to_contain_text("Start Redis again")
    shoot(page, "redis-down")
    server.start()
    expect(page.locator("#status")).to_have_text("Warming up")


def test_figures_threshold_review_try_and_dead_letters(taught, page):
    taught.worker().until_ready()
    taught.client.send(HOSTILE, id="x", sender=HOSTILE)
    taught.add(text=HOSTILE, label="?")
    taught.settle()
    page.goto(str(taught.serve().base_url))
    metrics = taught.metrics()
    expect(page.locator("#quality")).to_contain_text(f"{metrics.recall:.3f}recall")
    expect(page.locator("#what-if")).to_contain_text(
        f"Precision {metrics.precision:.3f}, recall {metrics.recall:.3f}"
    )
    page.locator("#threshold").fill("100")
    caught = [score >= 0.1 for _, is_spam, _, score in taught.window() if is_spam]
    expect(page.locator("#what-if")).to_contain_text(f"recall {sum(caught) / len(caught):.3f}")
    expect(page.locator("#roc svg")).to_be_visible()

    expect(page.locator("#review-text")).to_have_text(HOSTILE)
    page.keyboard.press("s")
    wait_for(lambda: taught.record("x").get("label") == "spam")
    page.get_by_role("button", name="Undo").click()
    wait_for(lambda: "label" not in taught.record("x"))
    expect(page.locator("#review-text")).to_have_text(HOSTILE)

    page.locator("#try-text").press_sequentially(f"{SPAM} <b>shh</b>")
    page.get_by_role("button", name="Check").click()
    expect(page.locator("#try-result .message .spam", has_text="Claim")).to_be_visible()
    page.keyboard.type("cash")
    expect(page.locator("#review-note")).to_have_text("Undone.")
    expect(page.locator("#dead")).to_contain_text(f"unknown label: expected spam or ham{HOSTILE}")
    assert "label" not in taught.record("x")
    assert page.locator("main img, main a, .message b").count() == 0
    shoot(page, "running")
    taught.client.label("x", "forget")
    expect(page.locator("#review-text")).to_contain_text("Nothing to review")


def test_low_coverage_drift_and_a_token(taught, page):
    taught.worker().until_ready()
    taught.client.send_many(
        labelled(SAMPLE, "a") + labelled([(text, not spam) for text, spam in SAMPLE], "b")
    )
    taught.client.send_many(
        Message(text, label=("ham", "spam")[spam], audit=True) for text, spam in SAMPLE[:50]
    )
    taught.client.send_many([HAM] * 900)
    taught.redis.xgroup_create("{sms}:verdicts", "<b>gateway", "0")
    page.goto(str(taught.serve(teach_token="teach-token", max_backlog=5000).base_url))
    expect(page.locator("#login")).to_be_visible()
    shoot(page, "locked")
    page.locator("#token").fill("teach-token")
    page.keyboard.press("Enter")

    expect(page.locator("#quality h2").first).to_have_text("Last 50 audited messages")
    expect(page.locator("#notices")).to_contain_text("Answer more in Review")
    expect(page.locator("#quality .tile").first).to_contain_text("too few")
    expect(page.locator("#notices")).to_contain_text("Consumer group <b>gateway is")
    expect(page.locator("#history .drift")).to_have_count(1)
    shoot(page, "low-coverage")


def test_it_says_why_it_is_holding_back_and_asks_about_reports_first(taught, page):
    taught.worker()
    taught.client.send_many([*foreign(40), Message(HOSTILE, label="spam", reporter="1")])
    taught.settle()
    page.goto(str(taught.serve().base_url))
    expect(page.locator("#status")).to_have_text("Holding back")
    expect(page.locator("#notices code").first).to_have_text("unsure")
    expect(page.locator("#notices")).to_contain_text("Label some of this traffic")
    expect(page.locator("#review-sender")).to_have_text("Reported as spam by 1.")
    shoot(page, "holding")
