"""Explain a text's score by adding up how much each word contributes to the log-odds."""

import math
from collections import defaultdict

import regex
from msgspec import Struct

from smsfilter.store.processes.probes import Push
from smsfilter.worker.model.engine import kernels
from smsfilter.worker.model.engine.program import Program, workspace
from smsfilter.worker.model.model import Model
from smsfilter.worker.model.stages import bayes, logistic
from smsfilter.worker.model.stages.features import WHOLE_MESSAGE
from smsfilter.worker.model.stages.parameters import BIAS
from smsfilter.worker.model.text import links
from smsfilter.worker.model.text.cleaning import DISGUISED, MARKS
from smsfilter.worker.model.text.folding import readable
from smsfilter.worker.model.text.scripts import WITHOUT_SPACES
from smsfilter.worker.model.text.triage import clean

_MARK_NAMES = {
    links.LINK: "has a link",
    links.SHORT_LINK: "has a shortened link",
    links.BARE_IP: "links to a bare IP address",
    DISGUISED: "is disguised",
}
_OUTLINE, _BASE = "length, capitals and digits", "base rate"
# `_piece` splits a text into the words that an explanation shows. Scripts without spaces, such as
# Chinese and Thai, are split into groups of a few characters.
_piece = regex.compile(
    rf"[{MARKS}]| |[\p{{Han}}]{{1,2}}|(?:(?=[{WITHOUT_SPACES}])\X){{1,4}}"
    rf"|[^ {MARKS}{WITHOUT_SPACES}]+"
)


class Explanation(Struct):
    """A breakdown of a text's score into contributions to the log-odds, each called a "push".

    The pushes of `pieces` (the words) and `signs` (everything else) add up to `log_odds`.
    """

    log_odds: float
    # `pieces` holds each word and space of the cleaned text, in order, with its contribution.
    pieces: list[Push]
    # `signs` holds the contributions that belong to no single word, such as the base rate.
    signs: list[Push]

    def words(self) -> list[Push]:
        """Return each distinct word with its total contribution to the score, strongest first."""
        totals: dict[str, float] = defaultdict(float)
        for piece in self.pieces:
            totals[piece.text] += piece.push
        pushes = [Push(word, push) for word, push in totals.items() if push]
        return sorted(pushes, key=lambda word: -abs(word.push))


def explain(model: Model, text: str, sender: str | None = None) -> Explanation:
    """Return how much each word contributes to a text's score.

    `sender` must already be normalised by `store.policy.senders.canonical`.
    """
    [cleaned], [shown] = readable([text]), clean([text])
    scored = _assess(model, cleaned, kernels.SCORE, sender)
    (start, end, mended), (of_text, in_all) = scored.judged.tolist(), scored.odds.tolist()
    cleaned = "".join(map(chr, scored.mended[:mended].tolist())) or cleaned
    # In `cleaned`, which the model reads, every digit is "2". Show the text with its real digits
    # instead, unless the two texts differ in length, so that their positions would not match.
    shown = shown if len(shown) == len(cleaned) else cleaned
    space = _assess(model, cleaned[start:end], kernels.INSPECT)
    size = space.features.size[0]
    shares = space.pushes[:size]

    by_character, signs = [0.0] * len(cleaned), _fixed_terms(model, cleaned, end - start)
    for place, share in zip(space.features.places[:size].tolist(), shares.tolist(), strict=True):
        if place == WHOLE_MESSAGE:
            signs[_OUTLINE] += share
        else:
            by_character[start + place] += share

    if sender and model.is_two_stage:
        _, ham, spam = model.senders.known(sender)
        signs[f"its sender, with {ham:,} ham and {spam:,} spam labels"] = in_all - of_text

    pieces = []
    for found in _piece.finditer(shown):
        push = math.fsum(by_character[found.start() : found.end()])
        if found[0] in _MARK_NAMES:
            signs[_MARK_NAMES[found[0]]] += push
        else:
            pieces.append(Push(found[0], push))
    log_odds = math.fsum([*signs.values(), *(piece.push for piece in pieces)])
    return Explanation(log_odds, pieces, [Push(name, push) for name, push in signs.items()])


def _assess(
    model: Model, cleaned: str, operation: int, sender: str | None = None
) -> kernels.Workspace:
    program, space = Program(), workspace(len(cleaned))
    program.add(operation, cleaned)
    program.senders[0] = model.senders.known(sender)
    program.run(model.parameters, model.is_two_stage, space)
    return space


def _fixed_terms(model: Model, cleaned: str, judged_length: int) -> dict[str, float]:
    terms: dict[str, float] = defaultdict(float)
    if not model.is_two_stage:
        terms[_BASE] = bayes.prior(model.parameters)
        return terms
    terms[_BASE] = logistic.FIRST_BIAS + float(model.parameters.totals[BIAS])
    if cleaned.startswith(DISGUISED):
        terms[_MARK_NAMES[DISGUISED]] = kernels.DISGUISE_LOG_ODDS
    if judged_length < len(cleaned):
        terms["judged by one passage"] = -kernels.PASSAGE_PENALTY
    return terms
