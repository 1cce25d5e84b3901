"""A text that repeats is scored once, and that changes no score."""

from support import SAMPLE, word

from smsfilter.store.learning.lessons import Lesson, ModelSettings, Unlabelled
from smsfilter.worker.model.model import Model
from smsfilter.worker.model.text.folding import readable


def test_repeats_score_as_single_messages_do_whoever_sends_them_and_whatever_is_learned():
    model, senders = Model(ModelSettings()), [None, "shop", "+447700900123"]
    steps = [Unlabelled(text, "", sender) for text, _ in SAMPLE[::9] for sender in senders]
    for start in range(0, len(SAMPLE), 60):
        rows = enumerate(SAMPLE[start : start + 60], start)
        model.learn(
            Lesson(text, "", senders[1 + spam], word(spam), key=n) for n, (text, spam) in rows
        )
        texts, names = readable([step.text for step in steps]), [step.sender for step in steps]
        alone = [
            model.take([text], [name], {}).run for text, name in zip(texts, names, strict=True)
        ]
        for _ in range(2):
            run = model.take(texts, names, {}).run
            assert [*run.scores] == [
                model.score(*readable([step.text]), step.sender) for step in steps
            ]
            assert [*run.familiarities] == [one.familiarities[0] for one in alone]
