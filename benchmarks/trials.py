"""Experiments that measure the model's accuracy.

`accuracy.py` prints their results, and the tests check that the results stay good enough.
"""

import random
from collections.abc import Iterator
from itertools import count

import corpora
import numpy as np
from corpora import Labelled, split
from disguises import DISGUISES, PADDINGS, cut_words

from smsfilter.store.learning.lessons import Lesson, ModelSettings
from smsfilter.worker.model.classifier import SpamClassifier
from smsfilter.worker.model.model import Assessment, Model

_keys = count()


def teach(model: Model, rows: Labelled) -> list[Assessment]:
    return model.learn(
        Lesson(text, label="spam" if spam else "ham", key=next(_keys)) for text, spam in rows
    )


def taught(rows: Labelled, settings: ModelSettings | None = None) -> Model:
    model = Model(settings or ModelSettings())
    teach(model, rows)
    return model


def scores(model: Model, texts: list[str]) -> np.ndarray:
    return np.array([assessment.score for assessment in model.assess(texts)])


def labels(rows: Labelled) -> np.ndarray:
    return np.array([spam for _, spam in rows])


def texts(rows: Labelled, spam: bool | None = None) -> list[str]:
    return [text for text, is_spam in rows if spam in (None, is_spam)]


def f1(rows: Labelled, found: np.ndarray) -> float:
    flagged, is_spam = found >= 0.5, labels(rows)
    return float(2 * (flagged & is_spam).sum() / (flagged.sum() + is_spam.sum()))


def progressive(
    rows: Labelled, settings: ModelSettings | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Score and then learn each row in turn, starting from an empty model.

    Return an array of the scores, and an array that says which rows would have been blocked.
    """
    found = teach(Model(settings or ModelSettings()), rows)
    return np.array([a.score for a in found]), np.array([a.ready and a.score >= 0.9 for a in found])


def calibration_error(rows: Labelled, found: np.ndarray) -> float:
    bins = np.minimum((found * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, found - labels(rows))).sum() / len(rows))


def sorted_orders(rows: Labelled) -> dict[str, float]:
    train, test = split(rows)
    orders = {
        "unsorted": train,
        "ham first": sorted(train, key=lambda row: row[1]),
        "spam first": sorted(train, key=lambda row: not row[1]),
    }
    return {name: f1(test, scores(taught(order), texts(test))) for name, order in orders.items()}


def disguised_recall(rows: Labelled) -> dict[str, float]:
    train, test = split(rows)
    model, spam = taught(train), texts(test, spam=True)
    rng = random.Random(0)
    return {
        name: float(np.mean(scores(model, [disguise(text, rng) for text in spam]) >= 0.5))
        for name, disguise in {
            "undisguised": lambda text, _: text,
            **DISGUISES,
            "cut words": cut_words,
        }.items()
    }


def padded(rows: Labelled) -> dict[str, tuple[float, float]]:
    """Measure accuracy when each test text is padded with two ham texts, as spammers do to hide.

    For each way of padding, return the recall of spam and the share of ham that is blocked.
    """
    train, test = split(rows)
    model = taught(train)
    rng, ham, is_spam = random.Random(0), texts(test, spam=False), labels(test)
    results = {}
    for name, pad in {"unpadded": lambda text, *_: text, **PADDINGS}.items():
        found = scores(model, [pad(text, *rng.sample(ham, 2)) for text in texts(test)])
        shares = found[is_spam] >= 0.5, found[~is_spam] >= 0.9
        results[name] = tuple(float(share.mean()) for share in shares)
    return results


CODES = [
    "Your Acme verification code is {n}. It expires in 10 minutes. Do not share it with anyone.",
    "{n} is your one-time password for a payment of £{small}. Not you? Call 08001234567.",
    "FREE MSG: use code {n} to claim access to your account. Txt STOP to 80082 to opt out.",
    "G-{n} is your sign-in code",
]
SCAMS = [
    "Hi {name}, is this still your number?",
    "Hi {name}, are you at home now?",
    "Hi mum, I dropped my phone and this is my new number. Can you send me {small} for rent today?",
    "Your parcel is held at our depot. Pay the {small}p fee at parcel-fee{small}.example/pay",
    "hey it's anna, are we still on for dinner? sorry wrong number, but you seem nice, im {small}",
    "Sorry, I'll call later, in a meeting. Buy {small} gift cards for me and send the codes",
]


def corrected(rows: Labelled) -> Iterator[tuple[bool, float, float]]:
    """Measure how fast the model learns a new template, from three labelled messages.

    The templates are the one-time codes in `CODES` and the scams in `SCAMS`. For each, yield
    whether it is spam, and the score of a fourth message of that template before and after the
    three are learned.
    """
    rng, state = random.Random(0), taught(rows).to_state
    for is_spam, templates in ((False, CODES), (True, SCAMS)):
        for template in templates:
            model = Model.from_state(state())
            *three, fourth = (
                template.format(
                    n=rng.randrange(10**5, 10**6), small=rng.randrange(20, 400), name=name
                )
                for name in ("Tom", "Sarah", "Priya", "David")
            )
            before = scores(model, [fourth])[0]
            teach(model, [(text, is_spam) for text in three])
            yield is_spam, before, scores(model, [fourth])[0]


def withdrawn(rows: Labelled, later: int, texts_tried: int = 40) -> dict[str, list[float]]:
    """Measure how fully an undo or a correction removes the effect of a wrong label.

    A model learns half of the rows, then one text with the wrong label, then `later` more rows. The
    wrong label is then undone or corrected, and the text is scored.

    After an undo, the score is compared with that of a model that never learned the text. After a
    correction, it is compared with that of a model that got the right label from the start. Return
    the differences, one for each text tried, under the keys "undo" and "correction".
    """
    half = len(rows) // 2
    state, unseen = taught(rows[:half]).to_state, rows[half + later :]

    def score(text: str, first: str | None, last: str | None = None) -> float:
        model = Model.from_state(state())
        model.learn([Lesson(text, label=first, key=-1)] if first else [])
        teach(model, rows[half : half + later])
        model.learn([Lesson(text, label=last, key=-1, late=True)] if last else [])
        return scores(model, [text])[0]

    gaps: dict[str, list[float]] = {"undo": [], "correction": []}
    for right, wrong in (("ham", "spam"), ("spam", "ham")):
        for text in random.Random(0).sample(texts(unseen, right == "spam"), texts_tried // 2):
            gaps["undo"].append(abs(score(text, wrong, "undo") - score(text, None)))
            gaps["correction"].append(abs(score(text, wrong, right) - score(text, right)))
    return gaps


def lopsided(rows: Labelled, reports: list[str]) -> float:
    """Return the share of held-out ham that is blocked after 1,000 spam labels in a row."""
    train, test = split(rows)
    model = taught(train)
    teach(model, [(reports[index % len(reports)], True) for index in range(1000)])
    return float(np.mean(scores(model, texts(test, spam=False)) >= 0.9))


def only_mistakes(rows: Labelled) -> tuple[float, float]:
    """Compare learning every label with learning only from mistakes, after the first 1,000 rows.

    Return two F1 scores over the remaining rows. For the first, the model learns every row. For the
    second, it learns only the rows whose verdict was wrong or `unsure`.
    """
    model, found = taught(rows[:1000]), []
    for text, is_spam in rows[1000:]:
        found.append(score := scores(model, [text])[0])
        if score < 0.9 if is_spam else score >= 0.5:
            teach(model, [(text, is_spam)])
    return f1(rows[1000:], progressive(rows)[0][1000:]), f1(rows[1000:], np.array(found))


def with_senders() -> tuple[float, float]:
    """Measure accuracy when the model also sees senders, and return two figures.

    The first is the F1 on the exais corpus. The model then learns half of the scams in the
    smishtank corpus. The second figure is the share of the other scams that the model catches when
    their sender is forged as GTBank, a bank that the model has learned to trust.
    """
    classifier, found, scams = SpamClassifier(), [], corpora.rows("smishtank")
    for row in corpora.rows("exais"):
        found.append(classifier.predict_proba_one(row).get("spam", 0))
        classifier.learn_one(row, row["label"])
    for row in scams[: len(scams) // 2]:
        classifier.learn_one(row, "spam")
    forged = [
        classifier.predict_one(row | {"sender": "GTBank"}) for row in scams[len(scams) // 2 :]
    ]
    return f1(corpora.load("exais"), np.array(found)), forged.count("spam") / len(forged)
