"""Real businesses that resemble a wording's owner, and the copies that resemble them."""

import pytest
from templates import blocked, copies, long_run, outcomes, send

NOTICE = (
    "{name}ok see you later, your order is on its way to your home {more}https://{{host}}/{{n}}"
)
NUMBER = "+441614960222"


def notice(name="", more=""):
    return NOTICE.format(name=name and f"{name}: ", more=more)


@pytest.mark.parametrize(
    ("owner", "wording", "host", "sender", "customer", "is_copy"),
    [
        # The owner's own account changes its sender, or its name.
        (("Zephyr", "bit.ly"), notice("Zephyr"), "bit.ly", "ZephyrUK", "owner", False),
        (("Zephyr", "bit.ly"), notice("Zephyr"), "bit.ly", NUMBER, "owner", False),
        (("Smile", "smile.com"), notice(), "smilegroup.com", "SmileGroup", "owner", False),
        (("Smile", "smile.com"), notice(), "smilegroup.com", "SmileGroup", "other", True),
        (("Smile", "smile.com"), notice(), "qzv.top", NUMBER, "owner", True),
        # The owner's name is an ordinary word.
        (("Next", "next.com"), notice(more="next day "), "bit.ly", "Weaver", "weaver", False),
        (("Next", "next.com"), notice("Next"), "bit.ly", "Weaver", "weaver", True),
        (("Shop", "shop.com"), notice(), "weaver.shop", "Weaver", "weaver", False),
        (("Info", "kiln.com"), notice(), "weaver.com", "Info", "weaver", False),
        (("Info", "kiln.com"), notice(), "kiln-help.com", "Info", "weaver", True),
        # The owner's short name is inside a newcomer's own.
        (("Line", "line.me"), notice("Trainline"), "trainline.com", "Trainline", "rail", False),
        (("Line", "line.me"), notice("TrainLine"), "trainline.com", "TrainLine", "rail", True),
        (("Line", "line.me"), notice("Trainline"), "line.trainline.com", "Trainline", "rail", True),
        (
            ("Line", "line.me"),
            notice("Trainline", "Line "),
            "trainline.com",
            "Trainline",
            "r",
            True,
        ),
        (("Line", "line.me"), notice(), "trainline.com", "Trainline", "rail", False),
        (("Line", "line.me"), notice(), "secureline.com", "Secureline", "rail", True),
        (("Line", "line.me"), notice(), "train-line.com", "Train Line", "rail", True),
        (("Line", "line.me"), notice("Myline"), "myline.com", "Myline", "rail", True),
        (("Line", "line.me"), notice("Linebank"), "linebank.com", "Linebank", "rail", True),
        (("Zephyr", "z.me"), notice("Topzephyr"), "topzephyr.com", "Topzephyr", "rail", True),
        # A newcomer sends from a phone number.
        (("Kiln", "kiln.com"), notice("Weaver"), "weaver.com", NUMBER, "weaver", False),
        (("Kiln", "kiln.com"), notice("Weaver", "Kiln "), "weaver.com", NUMBER, "weaver", True),
        (("Kiln", "kiln.com"), notice(), "qzv.top", NUMBER, "weaver", True),
    ],
)
def test_only_a_claim_to_be_the_owner_is_an_imitation(
    taught, owner, wording, host, sender, customer, is_copy
):
    real = send(taught, *long_run(notice(), owner[1], sender=owner[0], customer="owner"))[-1]
    other = copies(wording, host, sender=sender, customer=customer)
    assert (("spam", "imitation") in outcomes(taught, *other)) == is_copy
    assert taught.record(other[-1].id)["campaign"] == taught.record(real.id)["campaign"]


@pytest.mark.parametrize(("help_line", "count"), [("0161 496 0222", 0), ("0906 170 1461", 3)])
def test_a_newcomer_may_give_its_own_sending_number(taught, help_line, count):
    wording = "ok use {n} to sign in when you get home, or ask me later on {host}"
    send(taught, *long_run(wording, "020 7946 0011", sender="Kiln", customer="kiln"))
    assert blocked(taught, *copies(wording, help_line, sender=NUMBER, customer="tiny")) == count
