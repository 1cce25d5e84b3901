import os
import pty
import subprocess
import termios
from contextlib import contextmanager

import pytest
from copied_template import CODE, rulings, send_template_and_copies
from servers import SMSFILTER, environment, wait_for
from support import HAM, SPAM

from smsfilter.producer import Message
from smsfilter.store.messages.entries import BINARY_TEXT


@pytest.fixture
def ids(taught):
    return send_template_and_copies(taught)


@contextmanager
def on_a_terminal(site, *arguments):
    """Run a command. Yield a function that waits for a prompt, types, and returns the screen."""
    ours, theirs = pty.openpty()

    def answer(prompt, typed):
        screen = b""
        while prompt.encode() not in screen:
            screen += os.read(ours, 1000)
        if not typed.endswith("\n"):  # Reading a single key drops what was typed ahead.
            wait_for(lambda: not termios.tcgetattr(ours)[3] & termios.ICANON)
        os.write(ours, typed.encode())
        return screen.decode()

    env, ends = (
        environment(redis_url=site.url),
        dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    )
    with subprocess.Popen([*SMSFILTER, *arguments], env=env, **ends) as command:
        try:
            yield answer
            assert command.wait(30) == 0
        finally:
            command.kill()
            os.close(ours)
            os.close(theirs)


def test_show_lists_the_variants_and_names_what_is_imitated(taught, ids):
    shown = taught.run("campaigns", "show", ids["campaign"]).stdout
    assert "1 established, 2 imitation, 1 new target" in shown
    assert f"{ids['bank']}  established, no ruling" in shown
    assert "10 messages in 4 hours" in shown
    assert f"imitates {ids['bank']}, from mybank (customer bank) to mybank.com" in shown

    one = taught.run("campaigns", "show", ids["next"], "--limit", 1)
    assert (ids["next"] in one.stdout, ids["copy"] in one.stdout) == (True, False)
    assert "1 of 4 variants" in one.stderr
    new = taught.json("campaigns", "show", ids["campaign"], "--standing", "new target")
    assert [variant["id"] for variant in new["variants"]] == [ids["inside"]]


def test_a_ruling_says_what_it_reaches_and_a_dry_run_only_says_so(taught, ids):
    by_variant = "campaigns", "label", ids["copy"], "spam"
    by_message = "label", "copy1", "spam", "--campaign"
    for command in (by_variant, by_message):
        found = taught.json(*command, "--dry-run")
        assert (found["reaches"], found["spares"], found["is_whole"]) == (
            [ids["copy"], ids["next"]],
            [ids["bank"], ids["inside"]],
            False,
        )
    said = taught.run(*by_message, "--dry-run").stdout
    reached, spared = said.split("Spares:")
    assert (ids["next"] in reached, ids["bank"] in spared) == (True, True)
    assert (taught.metrics().backlog, rulings(taught, ids)) == (0, {})

    assert said in taught.run(*by_variant).stdout
    assert rulings(taught, ids) == {"copy": "spam"}
    assert "changes 2 variants" in taught.run("label", "copy1", "undo", "--campaign").stdout
    taught.drain()
    assert rulings(taught, ids) == {}


def test_a_dry_run_warns_of_cutting_off_a_template(taught, ids):
    said = taught.run("label", "bank0", "spam", "--campaign", "--dry-run").stdout  # Its first.
    assert "It holds for the whole campaign" in said
    assert "It blocks an established template" in said


def test_a_dry_run_never_sends_a_label(site):
    site.client.send(HAM, id="a")
    site.drain()
    assert "--campaign" in site.run("label", "a", "spam", "--dry-run", status=2).stderr
    site.run("label", "a", "forget", "--campaign", "--dry-run", status=2)
    site.run("label", "unknown", "spam", "--campaign", "--dry-run", status=1)
    assert "no campaign yet" in site.run("label", "a", "spam", "--campaign", "--dry-run").stdout
    assert site.metrics().backlog == 0


def test_a_ruling_that_would_be_a_guess_asks_on_a_terminal_and_otherwise_fails(taught, ids):
    command = "campaigns", "label", ids["campaign"], "spam"
    refusal = taught.run(*command, status=1).stderr
    assert (ids["bank"] in refusal, ids["copy"] in refusal) == (True, True)
    assert rulings(taught, ids) == {}
    with on_a_terminal(taught, *command) as answer:
        assert ids["inside"] in answer("its id:", "5\n")
        assert "No variant has that number" in answer("its id:", "2\n")
    assert rulings(taught, ids) == {"copy": "spam"}


def test_review_shows_what_a_spam_answer_would_reach(site):
    site.client.send_many(Message(SPAM, sender=name) for name in ("Prizes", "Lucky") * 30)
    site.drain()
    with on_a_terminal(site, "review") as answer:
        screen = answer("[q]uit", "q")
    assert "reaches 2 variants, and spares none. It holds for the whole campaign" in screen


def test_a_binary_message_has_no_words_to_explain(site):
    site.client.send(BINARY_TEXT, id="a")
    site.drain()
    said = site.run("find", "--id", "a").stdout
    assert ("it is binary" in said, "log-odds" in said) == (True, False)
    assert "words that weigh" not in site.serve().get("/message?id=a").text


def test_an_imitation_names_what_it_imitates(taught, ids):
    taught.worker().until_ready()
    check = "check", CODE.format(host="mybank-help.top", n=1), "--sender", "+447700900009"
    for command in (check, ("find", "--id", "copy1")):
        said = " ".join(taught.run(*command).stdout.split())
        assert "blocked because it imitates the established template from mybank" in said
        assert taught.json(*command)["imitates"] == ids["bank"]
