"""The console in real browsers. SCREENSHOTS names a folder to save every page in."""

import os
import random
import re
import signal
import socket
import subprocess
import time
from itertools import product
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from browsing import in_both, press, start
from copied_template import message, rulings, send_template_and_copies
from playwright.sync_api import expect
from servers import free_port, wait_for
from support import HAM, SAMPLE, SPAM, certificate, foreign, labelled

from smsfilter.producer import Message

HOSTILE = '<img src=x onerror="document.title=1"> <a href="https://x.example">https://x.example</a>'
ARABIC = "رمز التحقق الخاص بك هو 482913. لا تشاركه مع أحد!"
ANN = "+447700900123"
PAGES = ["", "messages", "campaigns", "review", "rules", "policy", "report", "data", "dead", "try"]
PAGES += ["customers", "history"]


def labels(site):
    site.settle()
    return {name: label for name in "abc" if (label := (site.record(name) or {}).get("label"))}


@in_both
def test_find_explain_and_correct_a_message_and_undo_each_step(taught, page):
    taught.client.send_many(Message(SPAM, name, "Shop", recipient=ANN) for name in "ba")
    page.goto(start(taught))
    press(page, "See the messages")
    page.get_by_label("Recipient").fill("0044 7700 900123")
    press(page, "Find")
    expect(page.locator("#found tbody tr")).to_have_count(2)
    page.reload()
    page.locator("#found tbody a").first.click()
    expect(page.locator("#line")).to_contain_text("Blocked because the score reaches")
    expect(page.locator("#why mark.spam", has_text="Claim")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Recipient")).to_have_value("0044 7700 900123")
    page.locator("#found tbody a").first.click()

    press(page, "It is ham")
    expect(page.locator("#labels")).to_contain_text("It has been released")
    press(page, "Undo")
    assert (labels(taught), taught.entries("released")) == ({}, [{"id": "a"}])

    press(page, "Allow the sender")
    expect(page.locator("#effect")).to_contain_text("2 of those would be delivered")
    assert not taught.client.rules.list()
    press(page, "Add the rule")
    assert taught.client.classify(SPAM, sender="shop").verdict == "ham"
    press(page, "Undo")
    assert not taught.client.rules.list()

    press(page, "Rule it ham")
    press(page, "Apply")
    assert taught.client.classify(SPAM, sender="Shop").reason == "campaign"
    press(page, "Undo")
    expect(page.locator("#campaign")).to_contain_text("no ruling")


def test_a_ruling_on_a_variant_is_previewed_applied_and_undone(taught, page):
    ids, url = send_template_and_copies(taught), start(taught)
    for turn in range(10):  # Some turns show an audit.
        page.goto(f"{url}/review?turn={turn}&more=1")
        if page.locator("#reach").count():
            break
    expect(page.locator("#reach")).to_contain_text("A spam ruling reaches 1 variant, and spares 3")

    page.goto(f"{url}/message?id=copy1")
    expect(page.locator("#campaign")).to_contain_text("Imitates the template from mybank")
    press(page, "Rule it spam")
    expect(page.locator("#effect .reaches")).to_contain_text("mybank-secure.top")
    expect(page.locator("#effect .spares")).to_contain_text("mybank.com established")
    assert rulings(taught, ids) == {}
    press(page, "Apply")
    assert rulings(taught, ids) == {"copy": "spam"}
    press(page, "Undo")
    assert rulings(taught, ids) == {}

    page.goto(f"{url}/message?id=bank0")  # It came before its campaign had an id.
    press(page, "Rule it spam")
    expect(page.locator("#effect")).to_contain_text("It blocks an established template")
    press(page, "Cancel")
    press(page, "Open it")
    expect(page.locator("#variants tbody tr")).to_have_count(4)
    press(page, "New target 1")
    press(page, "Ham")
    taught.client.campaigns.label(ids["inside"], "spam")
    press(page, "Apply")
    expect(page.locator("#note")).to_contain_text("someone else has just made its ruling spam")
    press(page, "All 4")
    page.locator(f"[id='{ids['inside']}']").get_by_role("link", name="Ham").click()
    press(page, "Apply")
    assert rulings(taught, ids) == {"inside": "ham"}
    press(page, "Undo")
    assert rulings(taught, ids) == {"inside": "spam"}

    page.goto(f"{url}/policy")
    page.get_by_label("Imitations", exact=True).select_option("ask")
    page.get_by_role("button", name="Preview Imitations").click()
    press(page, "Apply")
    taught.client.send_many([message("copy", 9)])
    verdict = taught.client.wait("copy9")
    assert (verdict.verdict, verdict.reason) == ("unsure", "imitation")


def test_many_variants_come_in_pages(site, page):
    site.client.send_many(Message(SPAM, f"m{n}", f"Shop{n}") for n in range(60))
    page.goto(f"{start(site)}/campaign?id={site.record('m1')['campaign']}")
    expect(page.locator("#variants tbody tr")).to_have_count(50)
    press(page, "Next")
    expect(page.locator("#variants tbody tr")).to_have_count(10)
    press(page, "Spam")
    expect(page.locator("#effect")).to_contain_text("reaches 60 variants, and spares none")
    expect(page.locator("#effect")).to_contain_text("And 10 more")


@in_both
def test_a_threshold_is_previewed_applied_and_undone_by_keyboard_alone(taught, page):
    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("s => document.activeElement.matches(s)", selector):
                return
        raise AssertionError(selector)

    def enter(selector, typed=""):
        tab_to(selector)
        page.keyboard.type(typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    page.goto(start(taught))
    enter("nav a[href=policy]")
    enter("#value-spam_threshold", "2")
    expect(page.get_by_role("alert").filter(has_text="a score from 0 to 1")).to_be_visible()
    enter("#value-spam_threshold", "1")
    expect(page.locator("#effect")).to_contain_text("of those would be delivered")
    enter("#effect button")
    assert taught.client.policy.show().terms.spam_threshold == 1
    enter("#note button")
    assert taught.client.policy.show().terms.spam_threshold == 0.9


def test_live_tables_keep_a_selection(taught, page):
    taught.client.send_many([SPAM] * 5)
    page.goto(f"{start(taught)}/campaigns")
    row = page.locator("#campaigns tr", has_text="WINNER")
    row.locator(".text").select_text()
    taught.client.send_many([SPAM] * 1000)
    for _ in range(2):
        with page.expect_response("**/campaigns"):
            pass
    assert page.evaluate("getSelection().toString()") == SPAM
    page.evaluate("getSelection().removeAllRanges()")
    expect(row).to_contain_text("1,005")


def test_the_overview_says_what_is_wrong_and_then_that_it_is_over(server, site, page):
    page.goto(str(site.serve(max_backlog=1000).base_url))
    expect(page.locator("#needs")).to_contain_text("Start one: smsfilter worker")
    worker = site.worker()
    site.client.send_many(labelled([(SPAM, True)] * 8 + [(HAM, False)] * 22))
    expect(page.locator("#needs")).to_contain_text("8/20 spam, 22/20 ham")
    site.redis.xgroup_create("{sms}:verdicts", "<b>gateway", "0")
    site.client.send_many([*labelled(SAMPLE, "s"), *foreign(40)])
    expect(page.locator("h1")).to_have_text("Holding back")
    expect(page.locator("#needs")).to_contain_text("Consumer group <b>gateway is")

    server.kill()
    expect(page.locator("#trouble")).to_contain_text("Cannot reach Redis")
    opened_meanwhile = page.context.browser.new_page()
    opened_meanwhile.goto(page.url)
    time.sleep(21)  # Two of the chart's steps.
    server.start()
    for one in (page, opened_meanwhile):
        expect(one.locator("h1")).to_have_text("Holding back")
        expect(one.locator("#trouble")).to_be_hidden()
    expect(page.locator("#history .rate")).to_have_attribute("d", re.compile("M.*M"))
    worker.process.send_signal(signal.SIGKILL)
    expect(page.locator("h1")).to_have_text("No worker is running")


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; {temporary}
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    {location}
  }}
}}
"""


def test_behind_tls_under_a_prefix_with_a_token(taught, page, cleanup):
    taught.client.send(HAM, id="a", recipient=ANN, label="ham")
    url, port = start(taught, teach_token="teach-token", send_token="send-token"), free_port()
    certificate()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    conf = NGINX.format(
        temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
        port=port,
        location=f"location /sms/ {{ proxy_pass {url}/; }}",
    )
    Path("nginx.conf").write_text(conf)
    nginx = subprocess.Popen(["nginx", "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr"])
    cleanup.callback(nginx.wait)
    cleanup.callback(nginx.kill)
    wait_for(lambda: not socket.socket().connect_ex(("127.0.0.1", port)))
    failed = []
    page.on("response", lambda response: response.status == 404 and failed.append(response.url))

    page.goto(f"https://127.0.0.1:{port}/sms/message?id=a")
    for token in ("send-token", "teach-token"):
        assert HAM not in page.content()
        page.get_by_label("Your name").fill("Ann")
        page.get_by_label("Token").fill(token)
        press(page, "Sign in")
    expect(page.locator("#text")).to_have_text(HAM)
    [cookie] = page.context.cookies()
    assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/sms", True, True)

    page.get_by_role("link", name="Data").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert HAM in Path(download.value.path()).read_text()
    page.get_by_label("Number").fill(ANN)
    press(page, "Look for it")
    expect(page.locator("#traces")).to_contain_text("1 received")
    press(page, "Erase it for good")
    assert "text" not in taught.record("a")

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert (page.url, page.context.cookies(), failed) == (f"https://127.0.0.1:{port}/sms/", [], [])


@in_both
def test_signing_out_empties_every_other_tab(taught, page):
    taught.client.send_many(Message(HAM, name, recipient=ANN) for name in "ab")
    url, tabs = start(taught, teach_token="teach-token"), page.context.browser.new_context()

    def opened(path):
        tab = tabs.new_page()
        tab.goto(f"{url}/{path}")
        return tab

    def sign_in(tab):
        tab.get_by_label("Your name").fill("Ann")
        tab.get_by_label("Token").fill("teach-token")
        press(tab, "Sign in")

    first = opened("")
    sign_in(first)
    others = [*map(opened, ["messages", "review", "report", "message?id=a#main", "data"])]
    message, posted = others[-2:]
    posted.get_by_label("Number").fill(ANN)
    press(posted, "Look for it")
    expect(message.locator("#text")).to_have_text(HAM)

    first.get_by_role("button", name="Sign out").click()
    for tab in others:
        expect(tab.locator("h1")).to_have_text("Sign in")
    sign_in(message)
    expect(message.locator("#text")).to_have_text(HAM)
    taught.redis.delete("{sms}:console:sessions")  # It ends elsewhere, and no tab says so.
    expect(message.locator("h1")).to_have_text("Sign in")


def make_busy(site):
    rng, now = random.Random(0), time.time()

    def sent(text, sender, hours_ago, **fields):
        to, customer = f"+4477009{rng.randrange(10**5):05}", rng.choice(["acme", "acme", "initech"])
        return Message(
            text,
            None,
            sender,
            recipient=to,
            customer=customer,
            sent_at=now - 3600 * hours_ago,
            **fields,
        )

    site.teach_sample()
    ids = send_template_and_copies(site)
    site.client.policy.unset("spam_threshold")
    site.client.rules.add("block", "domain", "parcel-fee.example", expires_in="7d", note=HOSTILE)
    site.client.policy.set("mode", "shadow", customer=HOSTILE)
    rows = rng.choices(SAMPLE, [1 if is_spam else 6 for _, is_spam in SAMPLE], k=4000)
    day = [sent(text, "Shop", rng.triangular(0, 23, 7)) for text, _ in rows]
    scam = "Hi Mum, it's me, I've changed phones. Are you home tonight? I need a favour before 9pm"
    day += [sent(scam, f"+4479{n:08}", 0) for n in range(60)]
    day += [
        sent("Your parcel is held. Pay at parcel-fee.example/x", "Post", n / 9) for n in range(90)
    ]
    hostile = [
        Message(HOSTILE, name, HOSTILE, recipient=HOSTILE, customer=HOSTILE)
        for name in ("x", HOSTILE)
    ]
    site.client.send_many([*day, *hostile, Message(ARABIC, "arabic", "Bank"), Message("x" * 900)])
    site.add(text=HOSTILE, label="?")
    site.add(id="unsent", label="ham")
    site.drain(early_label_wait_s=0.001)
    campaign = site.record(HOSTILE)["campaign"]
    previews = "rules?kind=block+phrase&value=your+parcel", "policy?key=spam_threshold&value=0.6"
    return [
        "message?id=x",
        "message?id=arabic",
        f"campaign?id={campaign}",
        f"ruling?label=ham&id={site.record(HOSTILE)['variant']}&back=//x.example",
        "message?id=copy1",
        f"campaign?id={ids['copy']}",
        f"ruling?label=spam&id={ids['copy']}",
        *previews,
        "message?id=none",
    ]


@pytest.mark.timeout(400)
@pytest.mark.parametrize("state", ["empty", "busy"])
def test_every_page_is_accessible_fits_a_phone_and_keeps_texts_as_text(site, page, state):
    paths = PAGES + (make_busy(site) if state == "busy" else [])
    url, problems = start(site) if state == "busy" else str(site.serve().base_url), []
    for (width, scheme), path in product([(1280, "light"), (375, "dark")], paths):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.goto(f"{url}/{path}").status == (404 if "none" in path else 200), path
        problems += [
            (path, width, v["id"], v["nodes"][0]["html"])
            for v in Axe().run(page).response["violations"]
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert page.locator("main :is(img, script, a[href*='//'])").count() == 0, path
        if folder := os.environ.get("SCREENSHOTS"):
            name = re.sub(r"\W+", "-", f"{state} {width} {path}")[:44]
            page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
    assert problems == []
    if state == "busy":
        page.goto(f"{url}/message?id=arabic")
        assert page.locator(".bubble:dir(rtl)").count() == 2
        page.goto(f"{url}/dead")
        expect(page.locator("tr", has_text="Unknown label")).to_contain_text("would fail again")
        assert page.get_by_role("button", name="Requeue").count() == 1
