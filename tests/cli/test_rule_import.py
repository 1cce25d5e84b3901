import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from copied_template import send_template_and_copies
from servers import SMSFILTER, environment

from smsfilter.producer import Message
from smsfilter.producer.editors.rule_import import plan_import
from smsfilter.producer.files.rules.listed import Listed
from smsfilter.store.variants.stored import VariantUpdate, update_variants
from smsfilter.store.variants.variant import Variant


def blocked(site):
    return {rule.value for rule in site.client.rules.list()}


def establish(site, *targets):
    variant = Variant("c-1", "bank", "mybank", targets, size=3, first_seen=1, last_seen=1)
    labels = dict.fromkeys("abc", "ham")
    update = VariantUpdate(variant, labels=labels, is_established=True)
    update_variants(site.store(), updates=[update], most=(10, 10), most_labels=16)


def test_a_list_goes_in_without_its_bad_lines_and_a_dry_run_says_so_first(site):
    site.client.rules.add("block", "domain", "a.example", note="Ours")
    Path("hosts").write_text("0.0.0.0 a.example www.a.example\n0.0.0.0 co.uk\n0.0.0.0 b.example\n")
    counts = {"imported": 2, "replaced": 1, "passed_over": 1, "held_back": 0}
    assert site.json("rules", "import", "hosts", "--dry-run", status=3) == counts
    assert [rule.note for rule in site.client.rules.list()] == ["Ours"]

    done = site.run("rules", "import", "hosts", "--for", "7d", status=3)
    assert "hosts, line 2: co.uk is a public suffix" in done.stderr
    assert done.stdout.splitlines() == [
        "Imported 2 rules, replacing the note and expiry of 1 existing rule.",
        "Passed over 1 line.",
    ]
    assert blocked(site) == {"a.example", "b.example"}


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("block domain a.example\nblock domain co.uk\n", [], "line 2: co.uk"),
        ("co.uk\n", [], "no line of - can be used"),
        ("a.example\n", ["--for", "soon"], "a duration is"),
        ("a.example\n", ["--kind", "url"], "--kind must be"),
    ],
)
def test_an_import_that_fails_adds_nothing(site, text, flags, cause):
    assert cause in site.run("rules", "import", "-", *flags, stdin=text, status=1).stderr
    assert not blocked(site)


def test_a_link_on_a_shared_host_blocks_only_itself(site):
    site.run("rules", "import", "-", stdin="https://bit.ly/3xYzAbc\nhttp://wa.me/447700900123\n")
    links = {
        "https://bit.ly/3xYzAbc": True,
        "bit.ly/3xYzAbc.": True,
        "https://wa.me/447700900123?text=Hi": True,
        "https://bit.ly/3xYzAbd": False,
        "https://bit.ly/3xYzAbcd": False,
        "https://wa.me/447700900124": False,
    }
    site.client.send_many(Message(f"Please see {link}", link) for link in links)
    site.drain()
    assert {link: site.record(link)["verdict"] == "spam" for link in links} == links


def test_without_a_terminal_an_established_domain_is_named_and_held_back(taught):
    ids = send_template_and_copies(taught)
    Path("list").write_text("https://mybank-login.top/s\nhttps://www.mybank.com/go?to=x\n")
    done = taught.run("rules", "import", "list", stdin="y\n", status=3)
    assert "line 2: `block domain mybank.com` could block" in done.stderr
    assert ids["bank"] in done.stderr
    assert blocked(taught) == {"mybank-login.top"}

    taught.run(
        "rules", "import", "-", stdin="block domain a.top\nblock domain mybank.com", status=1
    )
    assert blocked(taught) == {"mybank-login.top"}

    done = taught.run("rules", "import", "list", "--block-established", "--json")
    assert (json.loads(done.stdout)["imported"], ids["bank"] in done.stderr) == (2, True)
    taught.run("rules", "import", "list")  # The rule is in force, so there is nothing to ask.


@pytest.mark.parametrize(("typed", "status", "rules"), [("\n", 3, 1), ("y\n", 0, 2)])
def test_a_terminal_is_asked_before_anything_is_blocked(site, cleanup, typed, status, rules):
    establish(site, "mybank.com")
    Path("list").write_text("a.example\nmybank.com\n")
    ours, theirs = pty.openpty()
    cleanup.callback(os.close, ours)
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = environment(redis_url=site.url)
    command = subprocess.Popen([*SMSFILTER, "rules", "import", "list"], env=env, **ends)
    cleanup.callback(command.kill)
    os.close(theirs)
    screen = b""
    while b"Block these too?" not in screen:
        screen += os.read(ours, 1000)
    assert b"mybank.com" in screen
    assert not blocked(site)
    os.write(ours, typed.encode())
    assert (command.wait(30), len(blocked(site))) == (status, rules)


def test_which_rules_could_block_an_established_variant(site):
    establish(site, "+448001234567", "bank.s3.amazonaws.com", "mybank.com")
    expected = {
        "block domain mybank.com": True,
        "block domain login.mybank.com": True,
        "block domain amazonaws.com": True,
        "block domain mybank.com bank": True,
        "block number 08001234567": True,
        "block sender MyBank": True,
        "block sender MyB*": True,
        "block domain mybank.com other": False,
        "block domain notmybank.com": False,
        "block domain scam.s3.amazonaws.com": False,
        "block number 08001234568": False,
        "allow sender MyBank": False,
    }
    names = "action", "kind", "value", "customer"
    entries = [
        Listed(line, dict(zip(names, rule.split(), strict=False)))
        for line, rule in enumerate(expected)
    ]
    plan = plan_import(site.store(), entries, {})
    lines = {conflict.line for conflict in plan.conflicts}
    assert not plan.problems
    assert {rule: line in lines for line, rule in enumerate(expected)} == expected
