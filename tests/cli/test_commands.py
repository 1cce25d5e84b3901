"""The everyday commands, each in a process of its own."""

import csv
import json
import subprocess
import time
from pathlib import Path

import click
import pytest
from servers import SMSFILTER, environment, free_port, wait_for
from support import HAM, SAMPLE, SAMPLE_FILE, SPAM, json_lines, labelled, run

from smsfilter.cli.main import cli
from smsfilter.producer import Message


def every_command(command=cli):
    yield command
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else []:
        yield from every_command(command.get_command(context, name))


def test_every_help_has_an_example():
    helps = {command.name: command.get_help(click.Context(command)) for command in every_command()}
    assert {"worker", "rollback", "requeue"} <= helps.keys()
    assert [name for name, text in helps.items() if "Example:" not in text] == []


def test_a_file_fed_again_or_grown_teaches_only_what_is_new(site):
    lines = SAMPLE_FILE.read_text(encoding="utf-8").splitlines(keepends=True)
    first = site.run("produce", "-", stdin="".join(lines[:100]))
    assert "No worker is running" in first.stderr
    assert f"{site.url}, namespace sms" in first.stderr
    site.run("produce", SAMPLE_FILE)
    site.drain()
    assert (site.metrics().learned, site.metrics().duplicates) == (len(SAMPLE), 100)


def test_produce_writes_the_rows_back_and_counts_them(taught):
    taught.worker()
    Path("in.csv").write_text(f"text,label,note\n=1+1,ham,a\n{HAM},spam,b\n{HAM},,c\n")
    assert taught.json("produce", "in.csv", "--wait")["new"] == 3
    Path("in.csv").write_text(f"text,label,note\n=1+1,ham,a\n{HAM},ham,b\n{HAM},,c\nmore,,d\n")
    counts = taught.json("produce", "in.csv", "--wait", "--out", "out.csv")
    assert (counts["new"], counts["duplicate"], counts["relabelled"]) == (1, 2, 1)

    with Path("out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["text"], row["note"], row["status"]) for row in rows] == [
        ("'=1+1", "a", "duplicate"),
        (HAM, "b", "relabelled"),
        (HAM, "c", "duplicate"),
        ("more", "d", "new"),
    ]
    for row in rows:
        verdict = taught.client.verdict(row["id"])
        assert (float(row["score"]), row["verdict"]) == (verdict.score, verdict.verdict)


def test_no_labels_teaches_nothing(site):
    site.run("produce", SAMPLE_FILE, "--no-labels", "--rate", 2000)
    site.drain()
    assert (site.metrics().scored, site.metrics().learned) == (len(SAMPLE), 0)


def test_a_live_feed_is_sent_as_it_comes_and_verdicts_can_be_followed(taught, cleanup):
    def start(*arguments, **pipes):
        env = environment(redis_url=taught.url)
        process = cleanup.enter_context(
            subprocess.Popen([*SMSFILTER, *arguments], env=env, **pipes)
        )
        cleanup.callback(process.kill)
        return process

    follower = start("verdicts", "--follow", "--last", "1", "--json", stdout=subprocess.PIPE)
    assert json.loads(follower.stdout.readline())["id"] == f"sample{len(SAMPLE) - 1}"
    producer = start("produce", "-", stdin=subprocess.PIPE, bufsize=0)
    for count, name in enumerate("ab", 1):
        producer.stdin.write(
            json.dumps({"id": name, "text": SPAM}, ensure_ascii=count == 1).encode() + b"\n"
        )
        wait_for(lambda count=count: taught.metrics().backlog == count)
    taught.drain()
    assert [json.loads(follower.stdout.readline())["id"] for _ in range(2)] == ["a", "b"]
    assert taught.record("b")["text"] == SPAM


def test_metrics_json_is_the_hash(taught):
    taught.add(text=HAM)
    shown, stored = taught.json("metrics"), taught.redis.hgetall("{sms}:metrics")
    assert sum(count["messages"] for count in shown.pop("counts")) == shown["scored"]
    assert {name: float(value) for name, value in stored.items()} == {
        name: value for name, value in shown.items() if value is not None
    }
    assert (shown["backlog"], shown["workers"], shown["audit_recall"]) == (1, 0, None)
    assert f"{shown['recall']:.3f}" in taught.run("metrics").stdout


def test_commands_say_how_far_the_warm_up_is(site):
    site.client.send_many(labelled([(SPAM, True)] * 8 + [(HAM, False)] * 22))
    site.drain()
    for arguments in (["metrics"], ["check", HAM], ["produce", "-"]):
        done = site.run(*arguments, stdin=HAM)
        assert "8/20 spam, 22/20 ham" in done.stdout + done.stderr


def test_check_needs_no_worker_and_stores_nothing(taught):
    writes = taught.redis.info("persistence")["rdb_changes_since_last_save"]
    checked = taught.json("check", SPAM, "--explain")
    assert taught.redis.info("persistence")["rdb_changes_since_last_save"] == writes
    assert checked["verdict"] == "spam"
    assert "Claim" in [
        found["text"] for found in checked["explanation"]["words"] if found["push"] > 0
    ]
    taught.client.send(SPAM, id="same")
    taught.drain()
    assert taught.client.verdict("same").score == checked["score"]


def test_a_message_cannot_control_the_terminal(site):
    site.add(id="\x1b[2Jone", text="hi")
    site.add(text="\x1b]0;title\x07 [bold]x", label="?")
    site.drain()
    printed = site.run("verdicts").stdout + site.run("dead", "list").stdout
    assert "\x1b" not in printed
    assert "\\x1b[2Jone" in printed
    assert "[bold]x" in printed


def test_reset_asks_keeps_a_snapshot_and_lets_the_file_be_taught_again(site):
    site.run("produce", SAMPLE_FILE)
    site.drain()
    before = site.metrics()
    site.run("reset", stdin="n\n", status=1)
    assert site.metrics().learned == len(SAMPLE)

    site.run("reset", stdin="y\n")
    assert (site.metrics().learned, site.metrics().window, site.metrics().recall) == (0, 0, None)
    newest = site.json("model", "snapshots")[0]
    assert (newest["reason"], newest["lessons"]) == ("before reset", len(SAMPLE))

    site.run("produce", SAMPLE_FILE)
    site.drain()
    assert (site.metrics().learned, site.metrics().auc) == (len(SAMPLE), before.auc)
    assert len(site.verdict_ids()) == len(SAMPLE)


def test_evaluate_with_a_test_file_does_not_learn_it():
    Path("test.tsv").write_text(f"spam\t{SPAM}\nham\t{SPAM}\nham\t{HAM}\n", encoding="utf-8")
    done = run("evaluate", SAMPLE_FILE, "--test", "test.tsv", "--scores", "scores.jsonl")
    rows = json_lines(Path("scores.jsonl").read_text())
    assert [(row["verdict"], row["label"]) for row in rows] == [
        ("spam", "spam"),
        ("spam", "ham"),
        ("ham", "ham"),
    ]
    assert rows[0]["score"] == rows[1]["score"]
    assert "At a score of 0.5" in done.stdout
    assert "Spam verdicts" in done.stdout
    assert not Path("data").exists()


def test_the_demo_leaves_the_users_server_alone(site):
    shown = site.json("demo")
    assert shown["metrics"]["learned"] == len(SAMPLE)
    assert [example["verdict"] for example in shown["examples"]] == ["ham", "ham", "spam", "spam"]
    phishing = shown["phishing"]
    assert ("spam" in phishing["verdicts"]["alerts"], phishing["reason"]) == (False, "imitation")
    assert phishing["verdicts"]["copies"] == {"spam": 100}
    assert site.redis.dbsize() == 0


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["metrics"], {"spam_threshold": "high"}, "SMSFILTER_SPAM_THRESHOLD"),
        (["metrics"], {"spam_treshold": "1"}, "did you mean SMSFILTER_SPAM_THRESHOLD"),
        (["metrics", "--config", "missing.toml"], {}, "missing.toml"),
        (["worker", "--batch-size", "0"], {}, "batch_size"),
        (["produce", "missing.csv"], {}, "missing.csv: No such file"),
        (["produce", "."], {}, "Is a directory"),
        (["metrics"], {"redis_url": "redis://:hunter2@127.0.0.1:PORT"}, "cannot reach Redis"),
        (
            ["produce", SAMPLE_FILE],
            {"redis_url": "redis://:hunter2@127.0.0.1:PORT"},
            "cannot reach",
        ),
        (["metrics"], {"redis_url": "redis://:hunter2/x@127.0.0.1:PORT"}, "percent-encoded"),
        (["metrics"], {"redis_url": "hunter2"}, "not a Redis URL"),
    ],
)
def test_a_mistake_gives_one_line_that_names_the_cause(arguments, settings, cause):
    settings = {name: value.replace("PORT", str(free_port())) for name, value in settings.items()}
    [line] = run(*arguments, status=1, **settings).stderr.splitlines()
    assert cause in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    "out",
    [
        "out.csv",
        *(pytest.param(f"out.{x}", marks=pytest.mark.slow) for x in ("tsv", "json", "jsonl")),
    ],
)
def test_what_produce_wrote_reads_back_as_the_same_messages(taught, out):
    taught.worker()
    Path("in.csv").write_text("id,sender,text,Status\n-5a,+44,@tom hi,sent\nb,+45,'=1,sent\n")
    taught.run("produce", "in.csv", "--out", out)
    assert taught.json("produce", out, "--out", "again.json")["duplicate"] == 2
    rows = json.loads(Path("again.json").read_text())
    assert [(row["sender"], row["Status in file"]) for row in rows] == [
        ("+44", "sent"),
        ("+45", "sent"),
    ]


def test_produce_says_when_it_does_not_use_a_files_ids(site):
    assert "--id-column" in site.run("produce", "-", stdin="id,text\n1,a\n2,b\n").stderr


def test_a_reset_clears_the_hash_at_once(taught):
    taught.worker().until_ready()
    taught.client.send_many(Message(SPAM, label="spam", audit=True) for _ in range(50))
    taught.settle()
    taught.run("reset", "--yes")
    for _ in range(2):
        left = {name for name, v in taught.redis.hgetall("{sms}:metrics").items() if float(v)}
        assert left == {
            *("workers", "updated_at", "label_coverage", "label_horizon_s"),
            *("spam_threshold", "base_spam_threshold", "unsure_threshold", "max_blocked_ham"),
        }
        time.sleep(1.2)  # For the worker's next heartbeat.


def test_requeuing_everything_needs_a_yes(site):
    site.add(text=HAM, label="?")
    site.drain()
    for answer in ("", "n\n"):
        assert "--all" in site.run("dead", "requeue", stdin=answer, status=1).stderr
    assert len(site.entries("dead")) == 1
    assert "Requeued 1" in site.run("dead", "requeue", stdin="y\n").stdout


def test_a_text_in_a_labels_place_is_not_echoed(site):
    one_row = "label,text\n" + "ham,hello\nspam,win\n" * 9 + "Pin secret 4821,ham\n"
    swapped = "label,text\n" + "Your secret is 4821,ham\nsecret,spam\n" * 9
    columns = ("--label-column", "label", "--text-column", "text")
    for done in (
        site.run("produce", "-", stdin=one_row, status=3),
        site.run("produce", "-", *columns, stdin=swapped, status=1),
        site.run("learn", "my secret", "ham", status=2),
        site.run("label", "a", "my secret", status=2),
        site.run("learn", "ham", "my", "secret", "words", status=2),
    ):
        assert "secret" not in done.stderr


def test_results_cannot_control_the_terminal_and_a_file_gets_them_whole(site):
    site.worker()
    rows = "text\nhello \x1b]0;title\x07 there \x9b2J\n"
    shown = site.run("produce", "-", "--out", "-", stdin=rows).stdout
    assert r"hello \x1b]0;title\x07 there \x9b2J" in shown
    site.run("produce", "-", "--out", "out.csv", stdin=rows)
    assert rows.split("\n")[1] in Path("out.csv").read_text(encoding="utf-8")
