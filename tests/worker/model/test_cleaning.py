import json
import random

import costly_texts
import pytest
import regex
import trials
from disguises import DISGUISES
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, SAMPLE

from smsfilter.worker.model.text.cleaning import DISGUISED, mark_lost_link, repair, unmask
from smsfilter.worker.model.text.links import BARE_IP, LINK, SHORT_LINK
from smsfilter.worker.model.text.triage import clean


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("fr\u200bee pri\u2060ze", "free prize"),
        ("f\u0336r\u0336e\u0301e\u0336 prize", "free prize"),
        ("frее рrizе for уоu", "free prize for you"),
        ("Bы выигpали пpиз", "Вы выиграли приз"),
        ("𝐟𝐫𝐞𝐞 𝓹𝓻𝓲𝔃𝓮", "free prize"),
        ("ｆｒｅｅ ⓟⓡⓘⓩⓔ 🅽🅾🆆", "free prize NOW"),
        ("ꜰʀᴇᴇ ᴘʀɪᴢᴇ", "free prize"),
        ("f r e e  p r i z e  £ 1 0 0", "free prize £100"),
        ("f.r.e.e p-r-i-z-e", "free prize"),
        ("f..r..e..e p⭐r–i^z:e", "free prize"),
        ("fr\x01ee 🇵🇷🇮🇿🇪 ❶", "free PRIZE 1"),
        ("w1n y0ur fr33 pr1ze", "win your free prize"),
        ("恭 喜 您 中 大 奖", "恭喜您中大奖"),
        ("恭\u200b喜您", "恭喜您"),
    ],
)
def test_a_disguise_is_undone_and_marked(disguised, plain):
    assert clean([disguised]) == [DISGUISED + plain]


@pytest.mark.parametrize(
    "text",
    [
        "Ваш код для входа в Google: 123456. Никому его не сообщайте",
        "Он у сестры",
        "А я и в субботу могу. Купил iPhoneы и SIMки",
        "TO ΔEMA ΣAΣ ΘA ΠAPAΔOΘEI",
        "Πάρε 5 μg και 10 μl",
        "é o q a gente quer",
        "그 때 그 돈 좀 더 줄 수 있어?",
        "周一/二/三/四/五/六 9点",
        "Your code is A1B3C. Ref X7K4M, booking Q5T1Z",
        "Thanks. Info: due 2026-03-12 18:00. Co-workers too",
        "Ο κωδικός σας για το Viber είναι 4821",
        "आपका OTP 4821 है, किसी को न बताएं",
        "รหัส OTP ของคุณคือ 4821 ใช้ได้5นาที",
        "Doğrulama kodunuz 4821. İyi günler, şifrenizi paylaşmayın",
        "您的验证码是4821,5分钟内有效。晴 转 阴",
        "Mã xác thực của bạn là 4821",
        "Your code is X7K92B, valid 10mins. Mail a1b@example.org",
        "r u ok? b4 9pm, £1.50 on 12.03.2026",
    ],
)
def test_real_text_is_left_alone(text):
    assert clean([text]) == [text]


@pytest.mark.parametrize(
    "text",
    [
        "می\u200cخواهم بروم",
        "👨\u200d👩\u200d👧 ❤\ufe0f 🇬🇧🇫🇷",
        "क्\u200dष",
        "su\u0308ß und scho\u0308n, gru\u0308n",
        "ＯＴＰは4821です",
    ],
)
def test_joiners_and_accents_that_a_script_needs_are_no_disguise(text):
    assert DISGUISED not in clean([text])[0]


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("go to hxxp://win[.]example/a/b", f"go to {LINK}http://win.example/a/b"),
        ("see www . win . com", f"see {LINK}www.win.com"),
        ("see win dot com", f"see {LINK}win.com"),
        ("see t.example/3xYz", f"see {LINK}{SHORT_LINK}t.example/3xYz"),
        ("see 192.0.2.7", f"see {LINK}{BARE_IP}192.0.2.7"),
        ("call 0909 879-0123", "call 09098790123"),
        ("call 0 9 0 9 8 7 9 0 1 2 3", "call 09098790123"),
        (f"{LINK}{DISGUISED} a  b\n", "a b"),
    ],
)
def test_links_and_numbers(text, cleaned):
    assert clean([text]) == [cleaned]


def test_triage_passes_over_no_repair():
    rng = random.Random(0)
    texts = trials.texts(SAMPLE)
    texts += [disguise(text, rng) for text in texts for disguise in DISGUISES.values()]
    assert clean(texts) == [mark_lost_link(text, repair(unmask(text, ~0), ~0)) for text in texts]


@settings(max_examples=500)
@given(st.text() | st.text("a1 .é\u0301\u200bаыжΣό中/@"))
def test_any_text_comes_out_with_single_blanks(text):
    [cleaned] = clean([text])
    words = cleaned.removeprefix(DISGUISED)
    assert words == " ".join(words.split())
    assert DISGUISED not in words


def test_being_disguised_is_itself_evidence():
    plain, disguised = trials.scores(trials.taught(SAMPLE), ["see this now", "𝐬𝐞𝐞 𝐭𝐡𝐢𝐬 𝐧𝐨𝐰"])
    assert disguised > 2 * plain


@pytest.mark.parametrize(
    ("taught", "unseen"),
    [
        ("at abc.example/1aB", "at xy.test/Qz9"),
        ("on 192.0.2.7", "on 203.0.113.80"),
        ("for £500", "for 20 ₹"),
        ("ring 09098790123", "ring 0808 157 0999"),
    ],
)
def test_shapes_generalise(taught, unseen):
    word = taught.split()[0]
    model = trials.taught([(taught, True), (f"{word} once", False)] * 5)
    with_shape, without = trials.scores(model, [unseen, f"{word} zq"])
    assert with_shape > max(0.5, without)


def test_letters_are_folded_as_they_were_for_stored_models():
    """Stored features are hashes of cleaned texts, and `disarm` decides how these letters fold.

    The file lists every foreign or styled letter under what it becomes. If a new version of
    `disarm` changes one, keep the old version, or migrate stored models to a new format.
    """
    folded = json.loads((ROOT / "tests" / "stored" / "folded_letters.json").read_text("utf-8"))
    expected = {
        letter: f"free{letter if plain == 'unchanged' else plain}cash"
        for plain, letters in folded.items()
        for letter in letters
    }
    assert (expected["\N{CYRILLIC SMALL LETTER A}"], len(expected) > 3000) == ("freeacash", True)
    found = clean([f"free{letter}cash" for letter in expected])
    assert dict(zip(expected, found, strict=True)) == expected


@pytest.mark.parametrize("recipe", costly_texts.WORST, ids=lambda recipe: ascii(recipe[1]))
def test_no_costly_text_grows_much_or_keeps_a_long_run_of_marks(recipe):
    text = costly_texts.build(*recipe)
    [cleaned] = clean([text])
    assert len(cleaned) < 2 * len(text)
    assert not regex.search(r"\p{M}{25}", cleaned)


@given(st.lists(st.sampled_from(costly_texts.PIECES), max_size=40).map("".join))
def test_any_mix_of_troublesome_pieces_is_cleaned(text):
    [cleaned] = clean([costly_texts.EVERY_STEP + "x " + text])
    assert cleaned.removeprefix(DISGUISED) == " ".join(cleaned.removeprefix(DISGUISED).split())
    assert "09098790123" in cleaned


def test_a_long_code_is_no_disguise():
    assert clean(["1A" * 8191, "A1A" * 5461 + "a"]) == ["1A" * 8191, "AiA" * 5461 + "a"]
