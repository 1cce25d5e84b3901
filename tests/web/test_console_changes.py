"""Changing things in the console, in a real browser: previews, undo, and what it then says."""

import pdus
import pytest
from browsing import in_both, press, start
from links import Centre
from playwright.sync_api import expect
from servers import wait_for
from support import HAM, SPAM

from smsfilter.producer import Message

PARCEL = "Your parcel is held. Pay at https://parcel-fee.example/x"


def preview(page, title, value):
    field = page.get_by_label(title, exact=True)
    is_a_choice = field.evaluate("field => field.tagName") == "SELECT"
    (field.select_option if is_a_choice else field.fill)(value)
    with page.expect_navigation():
        page.get_by_role("button", name=f"Preview {title}").click()


def test_a_change_in_the_console_alters_what_the_proxy_delivers(taught, page, cleanup):
    url, centre = start(taught), Centre(cleanup)
    client = centre.connect(taught.proxy(centre.port))
    assert client.statuses(pdus.message(2, HAM)) == [0]
    page.goto(f"{url}/rules")
    page.locator("[name=kind]").select_option("block phrase")
    page.get_by_role("textbox", name="Value").fill("at the station")
    page.get_by_role("textbox", name="Customer").fill("Everyone")
    page.get_by_role("textbox", name="For", exact=True).fill("ever")
    press(page, "Preview")
    press(page, "Add the rule")
    [rule] = taught.client.rules.list()
    assert (rule.customer, rule.expires_at) == (None, None)
    assert client.statuses(pdus.message(3, HAM)) == [0x45]
    press(page, "Undo")
    assert client.statuses(pdus.message(4, HAM)) == [0]
    assert [pdus.header(one)[2] for one in centre.got[1:]] == [2, 4]


def test_removing_a_rule_is_previewed_and_its_undo_keeps_its_hits_and_age(taught, page):
    rule = taught.client.rules.add("block", "phrase", "at the station", note="7", by="Bo")
    taught.client.send_many([HAM] * 3)
    page.goto(f"{start(taught)}/rules")
    press(page, "Remove")
    expect(page.locator("#effect")).to_contain_text("3 of those would be delivered")
    [before] = taught.client.rules.list()
    press(page, "Remove the rule")
    assert not taught.client.rules.list()
    press(page, "Undo")
    assert (taught.client.rules.list(), before.hits) == ([before], 3)

    page.goto(page.url + f"?remove={rule.id}")
    press(page, "Remove the rule")
    taught.client.rules.add("block", "phrase", "at the station", note="8", by="Cy")
    press(page, "Undo")
    expect(page.locator("#note")).to_contain_text("Not changed: Cy has since added")
    assert taught.client.rules.list()[0].note == "8"


def test_undo_leaves_a_colleagues_policy_and_label(taught, page):
    taught.client.send(HAM, id="a")
    url = start(taught)
    page.goto(f"{url}/policy")
    preview(page, "Spam threshold", "0.8")
    press(page, "Apply")
    expect(page.locator("#note")).to_contain_text("Spam threshold is now 0.8.")
    taught.client.policy.set("spam_threshold", 0.7)
    press(page, "Undo")
    expect(page.locator("#note")).to_contain_text("someone else has just changed it")
    assert taught.client.policy.show().terms.spam_threshold == 0.7
    assert "spam_threshold" not in page.locator("main").inner_text()

    page.goto(f"{url}/message?id=a")
    press(page, "It is spam")
    taught.client.label("a", "ham")
    taught.settle()
    press(page, "Undo")
    expect(page.locator("#note")).to_contain_text("someone else has labelled it ham")
    taught.settle()
    assert taught.record("a")["label"] == "ham"


def test_the_policy_reads_what_its_hints_suggest(taught, page):
    taught.client.send(HAM, customer="acme")
    url = start(taught)
    page.goto(f"{url}/policy?customer=everyone")
    preview(page, "Budget for blocked ham", "1")
    expect(page.locator("#effect")).to_contain_text("Budget for blocked ham 1%")
    press(page, "Apply")
    shown = taught.client.policy.show()
    assert (shown.terms.max_blocked_ham, shown.customers) == (0.01, {})
    for path in ("policy", "report"):
        page.goto(f"{url}/{path}?customer=Acme")
        expect(page.locator("#warning")).to_contain_text("Did you mean acme?")
        page.goto(f"{url}/{path}?customer=acme")
        expect(page.locator("#warning")).to_have_count(0)


def test_shadow_mode_names_a_customer_that_still_blocks_and_says_would_be(taught, page):
    policy = taught.client.policy
    policy.set("mode", "block", customer="acme")
    taught.client.rules.add("block", "domain", "parcel-fee.example")
    taught.client.send(SPAM, customer="acme")
    url = start(taught)
    page.goto(f"{url}/policy")
    preview(page, "Mode", "shadow")
    expect(page.locator("#effect")).to_contain_text("This leaves out customer acme")
    press(page, "Apply without them")
    page.goto(url)
    expect(page.locator("h1")).to_have_text("Running in shadow mode, except for customer acme")
    wait_for(lambda: taught.metrics().shadow)  # The worker writes this with its next heartbeat.
    assert "except for customer acme" in " ".join(taught.run("metrics").stdout.split())

    page.goto(f"{url}/policy?customer=acme")
    press(page, "Reset")
    expect(page.locator("#effect")).to_contain_text("1 of those would be delivered")
    page.goto(f"{url}/policy")
    press(page, "Include them")
    assert policy.show("acme").terms.mode == "shadow"

    taught.client.send_many([PARCEL] * 5)
    taught.settle_tallies()
    for path, words in {
        "rules": "would block domain",
        "campaigns?search=parcel-fee.example": "would be blocked",
        "rules?kind=block+phrase&value=hello": "would be blocked now",
        "messages": "would be blocked",
    }.items():
        page.goto(f"{url}/{path}")
        expect(page.locator("main")).to_contain_text(words)

    page.goto(f"{url}/report")
    for table in page.locator("table.volumes").all():
        rows = [
            [
                int(cell.split()[0].replace(",", ""))
                for cell in row.locator(".figure").all_inner_texts()
            ]
            for row in table.locator("tbody tr").all()
        ]
        assert all(sum(row[:-1]) == row[-1] for row in rows)
        assert len(rows) == 1 or [*map(sum, zip(*rows[:-1], strict=True))] == rows[-1]


def test_a_correction_says_that_a_rule_still_wins(taught, page):
    taught.client.rules.add("block", "domain", "other.example")
    taught.client.rules.add("block", "domain", "parcel-fee.example")
    taught.client.send(PARCEL, id="a")
    page.goto(f"{start(taught)}/message?id=a")
    expect(page.locator("#line")).to_contain_text("Blocked by the rule for parcel-fee.example")
    press(page, "It is ham")
    expect(page.locator("#note.warn")).to_contain_text("still wins")
    press(page, "Open the rule")
    expect(page.locator("#rules tbody tr")).to_have_count(1)


def test_the_status_follows_the_worker_whatever_is_selected(taught, page):
    taught.client.policy.set("mode", "shadow")
    taught.drain()
    page.goto(str(taught.serve().base_url))
    page.locator("h1").select_text()
    page.locator("#needs a").first.focus()
    worker = taught.worker()
    expect(page.locator("h1")).to_have_text("Running in shadow mode")
    expect(page.locator("#needs")).not_to_contain_text("Start one")
    page.locator("#needs").select_text()
    worker.stop()
    expect(page.locator("#needs")).to_contain_text("Start one")


def test_the_overview_shows_a_burst_leads_to_its_messages_and_lets_dead_letters_go(taught, page):
    url = start(taught)
    taught.client.send(SPAM, id="old", customer="acme", sent_at="2020-01-01")
    taught.client.send_many([*[HAM] * 3000, *(Message(SPAM, customer="acme") for _ in range(2))])
    for _ in range(3):
        taught.add(label="ham")
    taught.settle()
    page.goto(url)
    assert int(page.locator("#history .y span").first.inner_text().replace(",", "")) >= 100
    page.locator("#blocks tr", has_text="acme").get_by_role("link").click()
    expect(page.locator("#found tbody tr")).to_have_count(2)

    page.goto(f"{url}/dead")
    press(page, "Dismiss")
    page.goto(url)
    expect(page.locator("#needs")).to_contain_text("Entries that were refused: 2.")
    page.get_by_role("button", name="Dismiss the dead letters").click()
    expect(page.locator("#note")).to_contain_text("Dismissed")
    expect(page.locator("#needs")).not_to_contain_text("refused")
    taught.add(label="ham")
    expect(page.locator("#needs")).to_contain_text("Entries that were refused: 1.")
    assert len(taught.entries("dead")) == 4


def test_a_form_that_fails_comes_back_with_the_cause(taught, page):
    url = str(taught.serve().base_url)
    page.goto(f"{url}/try")
    for text, cause in ((HAM, "No worker answered"), ("x" * 17_000, "too long")):
        page.get_by_label("Text").fill(text)
        press(page, "Check")
        expect(page.locator(".notice.bad:visible")).to_contain_text(cause)
        expect(page.get_by_label("Text")).to_have_value(text)

    page.goto(f"{url}/data")
    page.get_by_label("Number").fill("hello")
    press(page, "Look for it")
    expect(page.locator(".notice.bad:visible")).to_contain_text("not a phone number")

    page.goto(f"{url}/policy")
    preview(page, "Spam threshold", "0.6")
    taught.client.policy.set("unsure_threshold", 0.7)
    press(page, "Apply")
    expect(page.locator("#note")).to_contain_text("would be above spam threshold")
    expect(page.get_by_label("Spam threshold", exact=True)).to_have_value("0.6")


def sign_in(page, token="teach-token"):
    page.get_by_label("Your name").fill("Zoë O'Hara")
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


@in_both
def test_back_shows_a_page_after_every_posted_form_and_no_text_after_signing_out(taught, page):
    def back():
        page.evaluate("setTimeout(() => history.back())")

    taught.client.send(HAM, id="a", recipient="+447700900123")
    url = start(taught, teach_token="teach-token")
    page.goto(f"{url}/try")
    sign_in(page, "wrong")
    sign_in(page)
    back()
    expect(page.locator("h1")).to_have_text("Try a text")
    for path, field, typed, button in (
        ("try", "Text", HAM, "Check"),
        ("data", "Number", "+447700900123", "Look for it"),
    ):
        page.goto(f"{url}/{path}")
        page.get_by_label(field).fill(typed)
        press(page, button)
        page.get_by_role("link", name="Rules", exact=True).click()
        expect(page.locator("h1")).to_have_text("Rules")
        back()
        expect(page.get_by_role("button", name=button)).to_be_visible()

    page.goto(f"{url}/message?id=a")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    back()
    page.wait_for_url("**/message?id=a")
    expect(page.locator("h1")).to_have_text("Sign in")
    assert HAM not in page.content()


@pytest.mark.parametrize("path", ["review?turn=1&more=1", "policy?key=holds&value=off"])
def test_the_history_names_who_signed_in(site, page, path):
    site.client.send_many([SPAM] * 20)
    url = start(site, teach_token="teach-token")
    page.goto(f"{url}/{path}")
    sign_in(page)
    press(page, "Spam" if "review" in path else "Apply")
    [entry] = site.client.policy.history()
    assert entry.by == "Zoë O'Hara (the console, from 127.0.0.1)"


def test_the_history_pages_and_campaigns_are_searched_and_sorted(taught, page):
    for number in range(60):
        taught.client.rules.add("block", "domain", f"host{number}.example", by=f"user{number}")
    taught.client.send_many([*[SPAM] * 9, *[PARCEL] * 3])
    url = start(taught)
    page.goto(f"{url}/policy")
    press(page, "See the history")
    press(page, "Older")
    expect(page.locator("#history p")).to_have_count(10)
    page.goto(f"{url}/history?search=https://www.host7.example/x")
    expect(page.locator("#history p")).to_have_count(1)

    for query, first in (("sort=largest", "WINNER"), ("search=WWW.parcel-fee.example", "parcel")):
        page.goto(f"{url}/campaigns?{query}")
        expect(page.locator("#campaigns tbody tr").first).to_contain_text(first)
