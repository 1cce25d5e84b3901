"""Snapshots, export and import, rollback and rebuild."""

import random
import stat
from pathlib import Path

import pytest
import trials
from corpora import split
from servers import wait_for
from support import HAM, ROOT, SAMPLE, SPAM, as_bytes, labelled, word

from smsfilter.config.errors import NewerFormatError
from smsfilter.producer import Message
from smsfilter.store.learning.snapshots import (
    ROUTINE,
    CorruptSnapshotError,
    Manifest,
    SnapshotLease,
    list_snapshots,
    worth_keeping,
)
from smsfilter.worker import admin
from smsfilter.worker.model.model import Model
from smsfilter.worker.snapshots import file_format


def spoil(site, manifest):
    site.redis.hset("{sms}:snapshots:chunks", f"{manifest.name} 0", "rubbish")


def teach_in_rounds(site, rounds):
    for number in range(rounds):
        site.client.send_many(labelled(SAMPLE[:50], f"round{number}-"))
        site.drain()


@pytest.mark.slow
def test_an_import_reaches_a_running_worker_of_another_namespace(taught):
    worker = taught.worker(namespace="other").until_ready()
    taught.run("model", "export", "backup.model")
    assert stat.S_IMODE(Path("backup.model").stat().st_mode) == 0o600
    taught.run("model", "import", "backup.model", namespace="other")
    wait_for(lambda: worker.events("model replaced"))
    worker.stop()
    assert worker.events("stopped")[0]["checksum"] == taught.json("model", "info")["checksum"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "truncated or corrupt"),
        (lambda data: data[:11], "truncated or corrupt"),
        (lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "truncated or corrupt"),
        (lambda data: b"", "not an smsfilter model"),
    ],
)
def test_a_damaged_file_is_refused(damage, cause):
    with pytest.raises(CorruptSnapshotError, match=cause):
        file_format.decode(damage(as_bytes(trials.taught(SAMPLE[:5]))), "file")


def test_a_file_of_a_later_format_says_to_upgrade():
    data, later = as_bytes(trials.taught(SAMPLE[:5])), file_format.FORMAT_VERSION + 1
    with pytest.raises(NewerFormatError, match=f"format version {later}, newer .* upgrade"):
        file_format.decode(data[:10] + later.to_bytes(2) + data[12:], "file")


def test_a_refused_import_changes_nothing(taught):
    Path("cut.model").write_bytes(as_bytes(taught.model())[:-9])
    writes = taught.redis.info("persistence")["rdb_changes_since_last_save"]
    taught.run("model", "import", "cut.model", status=1)
    assert taught.redis.info("persistence")["rdb_changes_since_last_save"] == writes


@pytest.mark.parametrize("version", range(1, file_format.FORMAT_VERSION + 1))
def test_a_stored_file_of_each_format_version_still_opens_whole(version):
    """It was taught the first 60 rows of the shipped sample."""
    stored = file_format.decode(
        (ROOT / "tests" / "stored" / f"v{version}.model").read_bytes(), "file"
    )
    model = Model.from_state(stored.model)
    assert [
        (old.text, bool(old.label)) for old in sorted(model.memory, key=lambda old: old.place)
    ] == SAMPLE[:60]
    # This fails if the features change while the format version stays.
    expected = trials.scores(trials.taught(SAMPLE[:60]), trials.texts(SAMPLE))
    found = trials.scores(model, trials.texts(SAMPLE))
    if version == file_format.FORMAT_VERSION:
        assert found == pytest.approx(expected, abs=1e-3)
    else:  # It learned a few features that are no longer read.
        assert found == pytest.approx(expected, abs=0.05)
        assert trials.f1(SAMPLE, found) >= trials.f1(SAMPLE, expected) - 0.01


def test_a_rollback_keeps_the_totals_and_only_what_it_undid_is_taught_again(taught):
    [snapshot] = list_snapshots(taught.store())
    later = labelled(SAMPLE[:30], "later")
    taught.client.send_many(later)
    taught.client.label("sample1", "forget")
    taught.drain()
    before = taught.metrics()

    taught.run("model", "rollback", snapshot.name)
    assert (taught.metrics().learned, taught.metrics().window) == (before.learned, before.window)
    assert len(taught.model().memory) == len(SAMPLE) - 1
    assert SAMPLE[1][0] not in [old.text for old in taught.model().memory]

    taught.client.send_many(labelled(SAMPLE, "sample") + later)
    taught.drain()
    assert (taught.metrics().learned, taught.metrics().window) == (
        before.learned + 30,
        before.window,
    )


def test_a_rebuild_is_the_way_out_of_a_poisoned_model(site, traffic):
    train, test = split(traffic[1])[0], trials.texts(split(traffic[1])[1])
    wrong = set(random.Random(0).sample(range(len(train)), 100))
    worker = site.worker().until_ready()
    site.client.send_many(
        labelled((text, spam != (n in wrong)) for n, (text, spam) in enumerate(train))
    )
    site.client.send_many(Message(id=f"m{n}", label=word(train[n][1])) for n in wrong)
    site.settle()
    site.run("model", "rebuild")
    found = [site.client.wait(name).score for name in site.client.send_many(test)]
    assert found == trials.scores(trials.taught(train), test).tolist()
    assert worker.events("model replaced")


def test_the_log_is_trimmed_and_a_corrupt_snapshot_falls_back_to_the_one_before(site):
    teach_in_rounds(site, 4)
    checksum = site.model().checksum()
    assert site.redis.xlen("{sms}:log") == 1
    spoil(site, list_snapshots(site.store())[0])
    done = site.run("model", "info")
    assert checksum in done.stdout
    assert "corrupt" in done.stderr


@pytest.mark.slow
def test_with_no_sound_snapshot_nothing_starts_empty_and_an_import_is_the_way_out(site):
    teach_in_rounds(site, 3)
    site.run("model", "export", "backup.model")
    site.client.label("round0-0", "forget")
    teach_in_rounds(site, 5)
    for manifest in list_snapshots(site.store()):
        spoil(site, manifest)
    site.client.send(SPAM, id="a")
    assert "cannot be restored" in site.run("worker", "--drain", status=1).stderr
    site.run("model", "import", "backup.model")
    site.drain()
    assert (site.client.verdict("a").model, len(site.model().memory)) == (150, 149)


def test_a_loaded_snapshot_stays_while_the_log_needs_it(taught):
    store = taught.store()
    [target] = list_snapshots(store)
    for _ in range(5):
        admin.rollback(store, target.name)
    taught.client.send(HAM, id="a")
    taught.drain()
    assert taught.client.verdict("a").model == len(SAMPLE)


def test_one_writer_at_a_time_in_small_chunks_and_no_manifest_without_the_lease(taught):
    store = taught.store()
    first, second = SnapshotLease(store), SnapshotLease(store)
    assert (first.acquire(), second.acquire()) == (True, False)
    assert first.write(bytes(2_000_000), None, 0, "imported")
    assert max(map(len, store.redis.hvals("{sms}:snapshots:chunks"))) == 512 * 1024
    assert second.acquire()
    taught.redis.delete("{sms}:snapshots:writer")
    assert second.write(b"late", None, 0, "imported") is None


def test_few_snapshots_are_kept_and_one_is_always_a_day_old():
    kept = []
    for now in range(0, 10 * 86_400, 600):
        kept.insert(0, Manifest(str(now), now, ROUTINE, 0, 0, "", now, ""))
        names = worth_keeping(kept)
        kept = [manifest for manifest in kept if manifest.name in names]
        assert len(kept) <= 7
        assert now < 86_400 or any(86_400 <= now - old.created_at <= 2 * 86_400 for old in kept)
