"""Which texts are one campaign."""

import random

import numpy as np
import pytest
from disguises import DISGUISES
from support import SAMPLE, foreign

from smsfilter.worker.campaigns.grouping import SINGLES, Grouper
from smsfilter.worker.campaigns.signature import HASHES, sign_texts, signatures
from smsfilter.worker.model.text.triage import clean

NAMES = ["Tom", "Sarah", "Priya", "Mohammed", "Li", "Christopher", "Elizabeth Anne", "Kwame"]
PARCEL = "Hi {name}, your parcel {n} could not be delivered. Pay the fee at parcel-fee.top/{path}"


def copy(template, rng):
    path = f"{rng.getrandbits(40):x}"
    return template.format(
        name=rng.choice(NAMES), n=rng.randrange(10 ** rng.randint(2, 8)), path=path
    )


def grouped(grouper, texts):
    return grouper.group(*sign_texts(clean(texts)), np.arange(1, len(texts) + 1)).campaigns


@pytest.mark.parametrize(
    "template",
    [
        PARCEL,
        "Hi {name}, your code is {n}",
        "You have won £{n} in our draw {name}! Claim it at win.top/{path}",
    ],
)
def test_digits_names_and_link_paths_do_not_split_a_flood(template):
    rng = random.Random(0)
    found = grouped(Grouper(), [copy(template, rng) for _ in range(1000)])
    assert len({*found[10:]}) == 1
    assert found[0] == 0 != found[10]


def test_nor_do_the_known_disguises():
    rng, grouper = random.Random(0), Grouper()
    campaign = grouped(grouper, [copy(PARCEL, rng) for _ in range(5)])[-1]
    for name, disguise in DISGUISES.items():
        found = grouped(grouper, [disguise(copy(PARCEL, rng), rng) for _ in range(40)])
        assert found.count(campaign) >= 37, name


def test_other_texts_are_other_campaigns():
    texts, grouper = [text for text, _ in SAMPLE if len(text) > 10], Grouper()
    assert grouped(grouper, texts).count(0) >= len(texts) - 2
    assert len({*grouped(grouper, texts)}) >= len(texts) - 2


def test_grouping_leaves_the_callers_signatures_as_they_were():
    text = "Your parcel could not be delivered, so please pay the fee at the depot "
    signed, is_signed = sign_texts([text + "in Leeds", text + "in York"])
    before = signed.copy()
    assert Grouper().group(signed, is_signed, np.arange(1, 3)).firsts == [0, 1]
    assert (signed == before).all()


def test_texts_that_are_too_short_to_compare_are_in_no_campaign():
    assert grouped(Grouper(), ["Ok"] * 3) == [0, 0, 0]


def test_signatures_agree_as_their_texts_5_grams_do():
    rng, errors = random.Random(0), []
    for _ in range(200):
        one, more = ("".join(rng.choices("abcdefgh", k=rng.randint(20, 150))) for _ in range(2))
        grams = [{text[i : i + 5] for i in range(len(text) - 4)} for text in (one, one + more)]
        first, second = signatures([one, one + more])
        errors.append((first == second).sum() / HASHES - len(grams[0]) / len(grams[1]))
    assert abs(np.mean(errors)) < 0.015
    assert np.std(errors) < 0.075  # That of 64 independent hashes is up to 0.0625.


@pytest.mark.slow
def test_a_campaign_in_use_and_a_ruled_one_outlast_all_the_others():
    grouper, (busy, ruled, resting) = Grouper(), foreign(3)
    first = grouper.group(*sign_texts(clean([busy, ruled, resting] * 2)), np.arange(1, 7))
    grouper.pin([first.proposed[1]])
    for seed in range(1, SINGLES // 450):
        others = [text[:60] for text in foreign(500, seed)]
        assert grouped(grouper, [*others, *others, busy])[-1] == first.campaigns[3]
    assert grouped(grouper, [ruled, resting]) == [first.campaigns[4], 0]
