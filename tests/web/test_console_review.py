"""Review in a real browser: it ends, an undo asks again, and it works on a phone."""

import time

from browsing import in_both, press, start
from playwright.sync_api import expect
from servers import wait_for
from support import HAM, SAMPLE, SPAM, labelled

from smsfilter.producer import Message


def labels(site):
    site.settle()
    return {name: label for name in "abc" if (label := (site.record(name) or {}).get("label"))}


def send_three(site):
    site.client.send_many(Message(SAMPLE[n][0], name) for n, name in enumerate("abc"))


@in_both
def test_two_people_answer_undo_and_pass(site, page):
    send_three(site)
    page.goto(f"{start(site)}/review")
    expect(page.locator("#outlook")).to_contain_text("Warming up, spam labels: 0 of 20")
    asked, other = page.locator("#question").inner_text(), page.context.browser.new_page()
    other.goto(page.url)
    press(page, "Spam")
    expect(page.locator("#note")).to_contain_text(f"Labelled spam. {asked[:30]}")
    press(other, "Ham")
    expect(other.locator("#note")).to_contain_text("already answered this as spam")
    assert [*labels(site).values()] == ["spam"]
    time.sleep(1)  # The worker scores the questions again, which changes their order.
    with page.expect_navigation():
        page.keyboard.press("u")
    expect(page.locator("#question")).to_have_text(asked)
    assert labels(site) == {}

    page.set_viewport_size({"width": 375, "height": 200})
    page.keyboard.press("s")
    page.wait_for_timeout(500)
    assert labels(site) == {}
    page.set_viewport_size({"width": 375, "height": 800})
    for count in (1, 2, 3):
        with page.expect_navigation():
            page.keyboard.press("n")
        expect(page.locator("main")).to_contain_text(f"You have passed over {count}.")
    press(page, "See them again")
    with page.expect_navigation():  # The key H of a Russian keyboard.
        page.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: '\\u0440', code: 'KeyH'}))")
    assert [*labels(site).values()] == ["ham"]

    [name] = labels(site)
    site.client.label(name, "spam")
    site.settle()
    press(page, "Undo")
    expect(page.locator("#note")).to_contain_text("someone else has changed it to spam")
    assert labels(site) == {name: "spam"}


def test_on_a_phone_the_text_is_whole_and_a_double_tap_answers_once(site, page):
    """Not in Firefox, whose automation cannot click while a page unloads."""
    site.client.send_many(Message(SAMPLE[n][0] * (9 - 3 * n), name) for n, name in enumerate("abc"))
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(f"{start(site)}/review")
    box = page.get_by_role("button", name="Spam").bounding_box()
    assert box["y"] + box["height"] <= 667
    for answered in (1, 2):
        text = page.locator("#question")
        assert text.evaluate("text => text.scrollHeight <= text.clientHeight")
        assert page.get_by_role("button", name="Spam").bounding_box() == box
        page.evaluate("sessionStorage.clear()")
        with page.expect_navigation():
            page.mouse.click(box["x"] + 20, box["y"] + 10)
        # However long the next page took, the first tap was a moment ago.
        page.evaluate(
            "sessionStorage.click = sessionStorage.click.replace(/\\d+/, Date.now() + 5000)"
        )
        page.mouse.click(box["x"] + 30, box["y"] + 20)
        page.wait_for_timeout(500)
        assert len(labels(site)) == answered


def test_answer_undo_and_answer_hold_while_no_worker_runs(site, page):
    site.client.send_many(Message(SPAM, f"m{n}") for n in range(20))
    site.drain()
    page.goto(f"{site.serve().base_url}/review?turn=1")
    for button in ("Ham", "Undo", "Spam"):
        press(page, button)
        expect(page.locator("#note")).to_contain_text("It waits in the queue")
    site.drain()
    [campaign] = site.client.campaigns.list()
    assert (campaign.ruling, site.model().spam_lessons, site.model().ham_lessons) == ("spam", 1, 0)


def test_review_says_when_it_is_done_and_can_go_on(site, page):
    site.client.send_many([*labelled(SAMPLE), Message(HAM, "a")])
    site.client.send_many(Message(SPAM, sender=f"+4477009{n:05}") for n in range(60))
    url = start(site)
    wait_for(lambda: site.metrics().label_coverage)
    page.goto(f"{url}/review?turn=1")
    expect(page.locator("#outlook")).to_contain_text("1 question matters, with about")
    press(page, "Spam")
    expect(page.locator("#outlook")).to_contain_text("Done")
    expect(page.locator("#question")).to_have_count(0)
    press(page, "Go on anyway")
    expect(page.locator("#question")).to_be_visible()
