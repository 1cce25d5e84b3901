"""Measure the model's accuracy, and compare it with river's and Vowpal Wabbit's.

The model is also measured on disguised and padded texts, after a long run of spam labels, with
wrong labels, and after a sudden change of traffic. Run this script with `make accuracy`.
"""

import resource
from functools import partial
from itertools import islice

import corpora
import numpy as np
import traffic
import trials
from peers import River, VowpalWabbit
from sklearn.metrics import roc_auc_score
from tables import table

from smsfilter.store.learning.lessons import ModelSettings
from smsfilter.worker.metrics.drift import DriftDetector
from smsfilter.worker.model.model import Model


def peer_scores(make, rows):
    peer, scores = make(), []
    for text, is_spam in rows:
        scores.append(peer.score(text))
        peer.learn(text, is_spam)
    return np.array(scores)


def beside_peers(streams):
    filters = {
        "smsfilter": lambda rows: trials.progressive(rows)[0],
        "its first stage alone": lambda rows: trials.progressive(
            rows, ModelSettings("multinomial")
        )[0],
        "river, stock": partial(peer_scores, River),
        "river, alpha 0.1": partial(peer_scores, partial(River, 0.1)),
        "Vowpal Wabbit": partial(peer_scores, VowpalWabbit),
    }

    def cell(rows, scores):
        return f"{trials.f1(rows, scores):.4f} ({((scores >= 0.5) != trials.labels(rows)).sum()})"

    results = {
        name: [cell(rows, run(rows)) for rows in streams.values()] for name, run in filters.items()
    }
    table("F1 (and errors), test-then-train from empty", list(streams), results)


def on_sms(sms, foreign_spam):
    (scores, blocked), is_spam = trials.progressive(sms), trials.labels(sms)
    own_spam = trials.texts(corpora.split(sms)[0], spam=True)
    every_label, mistakes = trials.only_mistakes(sms)
    figures = {
        "AUC": roc_auc_score(is_spam, scores),
        "Spam blocked": blocked[is_spam].mean(),
        "Ham blocked": blocked[~is_spam].mean(),
        "Calibration error": trials.calibration_error(sms, scores),
        **{f"Held-out F1, {order}": f1 for order, f1 in trials.sorted_orders(sms).items()},
        "Ham blocked after 1,000 of its own spam": trials.lopsided(sms, own_spam),
        "Ham blocked after 1,000 of india's spam": trials.lopsided(sms, foreign_spam),
        "F1 after row 1,000, every label": every_label,
        "F1 after row 1,000, mistakes only": mistakes,
    }
    table(corpora.SMS, ["figure"], {name: [float(value)] for name, value in figures.items()})
    corrections = {
        f"{'scam' if is_scam else 'code'} {number}": (float(before), float(after))
        for number, (is_scam, before, after) in enumerate(trials.corrected(sms), 1)
    }
    table("A fourth variant's score, around three labels", ["before", "after"], corrections)


def after_wrong_labels(streams):
    cells = {}
    for later in (0, 300):
        for gaps in (trials.withdrawn(rows, later, 100) for rows in streams.values()):
            for name, found in gaps.items():
                within = sum(gap <= 0.05 for gap in found)
                cells.setdefault(f"{name}, {later} lessons later", []).append(
                    f"{within} ({max(found):.2f})"
                )
    table("Of 100 texts, within 0.05 of the right labels' score (and the worst)", streams, cells)


def under_evasion(streams):
    disguised = [trials.disguised_recall(rows) for rows in streams.values()]
    padded = [trials.padded(rows) for rows in streams.values()]
    table(
        "Held-out recall in disguise",
        list(streams),
        {name: [r[name] for r in disguised] for name in disguised[0]},
    )
    cells = {name: [f"{r[name][0]:.3f} ({r[name][1]:.2%})" for r in padded] for name in padded[0]}
    table("Held-out recall with padding (and ham blocked, padded alike)", list(streams), cells)


def after_a_switch(first, second):
    rows = first + second
    scores, detector = trials.progressive(rows)[0], DriftDetector()
    drifts = [
        n - len(first)
        for n, wrong in enumerate((scores >= 0.5) != trials.labels(rows))
        if detector.update(bool(wrong))
    ]
    spans = [(-1000, 0), (0, 100), (100, 500), (500, 1500), (1500, len(second))]
    parts = [slice(len(first) + start, len(first) + end) for start, end in spans]
    title = f"From SMSSpamCollection to chinese at row 0; drift detected at {drifts}"
    table(
        title,
        [f"{start} to {end}" for start, end in spans],
        {"F1": [trials.f1(rows[p], scores[p]) for p in parts]},
    )


def after_a_million(sms):
    train, test = corpora.split(sms)
    model, stream, results = Model(ModelSettings()), traffic.endless(train), {}
    for lessons in (10_000, 200_000, 1_000_000):
        while model.lessons < lessons:
            trials.teach(model, list(islice(stream, 1000)))
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        results[f"{lessons:,}"] = trials.f1(test, trials.scores(model, trials.texts(test))), peak_mb
    table("Lessons with unique codes", ["held-out F1", "peak MB"], results)


if __name__ == "__main__":
    streams = {name: corpora.load(name) for name in (corpora.SMS, *corpora.STREAMS)}
    # The million-lesson trial runs first, so that the peak memory that it reports is not raised by
    # the other trials.
    after_a_million(streams[corpora.SMS])
    beside_peers(streams)
    on_sms(streams[corpora.SMS], trials.texts(streams["india"], spam=True))
    table("With senders", ["F1 on exais", "forged, over 0.5"], {"smsfilter": trials.with_senders()})
    after_wrong_labels(streams)
    under_evasion(streams)
    after_a_switch(streams[corpora.SMS], streams["chinese"])
