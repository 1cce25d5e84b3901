"""Wrap the spam model in the classifier interface of river, the online learning library."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from river import base

from smsfilter.config.settings import ModelKind
from smsfilter.store.learning.lessons import Lesson, ModelSettings
from smsfilter.store.messages.message import Label
from smsfilter.store.policy.senders import canonical
from smsfilter.worker.model.model import Model
from smsfilter.worker.model.text.folding import readable

_DEFAULTS = ModelSettings()


class SpamClassifier(base.Classifier):
    """The filter's model as a river classifier, for use without Redis.

    In each method, `x` is a message's text or a dict. A dict holds the text under the key that `on`
    names, and may also have a "sender" key. The label `y` is True or "spam" for spam, and False or
    "ham" for ham.

    >>> classifier = SpamClassifier()
    >>> classifier.learn_one("Claim your free prize now", True)
    >>> classifier.learn_one("See you at lunch", False)
    >>> classifier.predict_one("A free prize"), classifier.predict_one("See you soon")
    (True, False)
    """

    def __init__(
        self,
        model: ModelKind = _DEFAULTS.model,
        half_life: int = _DEFAULTS.half_life,
        replay_memory: int = _DEFAULTS.replay_memory,
        on: str = "text",
    ) -> None:
        self.model, self.half_life, self.replay_memory = model, half_life, replay_memory
        self.on = on
        self._model = Model(ModelSettings(model, half_life, replay_memory))
        self._classes: tuple[Any, Any] = (False, True)

    def learn_one(self, x: str | Mapping[Any, Any], y: Any) -> None:
        self._classes = ("ham", "spam") if isinstance(y, str) else (False, True)
        if y not in self._classes:
            raise ValueError("a label is True, False, 'spam' or 'ham'")
        label: Label = "spam" if y == self._classes[1] else "ham"
        text, sender = self._fields(x)
        lesson = Lesson(text, "", sender, label, key=self._model.lessons)
        self._model.take([_readable(text)], [sender], {0: lesson})

    def predict_proba_one(self, x: str | Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        (text, sender), (ham, spam) = self._fields(x), self._classes
        score = self._model.score(_readable(text), sender)
        return {ham: 1 - score, spam: score}

    def predict_one(self, x: str | Mapping[Any, Any], **kwargs: Any) -> Any:
        """Return the likelier class, or None before the first lesson, as river's classifiers do."""
        return super().predict_one(x) if self._model.lessons else None  # type: ignore[arg-type]

    def _fields(self, x: str | Mapping[Any, Any]) -> tuple[str, str | None]:
        """Return a message's text and sender."""
        if isinstance(x, str):
            return x, None
        return x[self.on] or "", canonical(x["sender"]) if isinstance(
            x.get("sender"), str
        ) else None


@lru_cache(maxsize=1)
def _readable(text: str) -> str:
    """Return a text cleaned for the model.

    The last result is cached, so that a text that is scored and then learned is cleaned only once.
    """
    return readable([text])[0]
