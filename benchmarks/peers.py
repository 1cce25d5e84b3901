"""Other online filters, with one interface: score a text, then learn it."""

import re

from river import feature_extraction, naive_bayes


class River:
    def __init__(self, alpha=1.0):
        self._model = feature_extraction.TFIDF() | naive_bayes.MultinomialNB(alpha=alpha)

    def score(self, text):
        return self._model.predict_proba_one(text).get(True, 0.0)

    def learn(self, text, is_spam):
        self._model.learn_one(text, is_spam)


class VowpalWabbit:
    """Logistic regression on words and word pairs. A Chinese character is a word."""

    def __init__(self):
        from vowpalwabbit import Workspace

        self._model = Workspace("--loss_function logistic --link logistic --ngram 2 -l 5 --quiet")

    def score(self, text):
        return self._model.predict(self._example(text))

    def learn(self, text, is_spam):
        self._model.learn(f"{1 if is_spam else -1} {self._example(text)}")

    def _example(self, text):
        return "| " + " ".join(re.findall(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", text.lower()))
