"""Wrap river and Vowpal Wabbit in a common interface, to compare them with smsfilter.

Each class can score a text and learn a labelled text.
"""

import math
import re

_words = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+").findall


class River:
    def __init__(self, alpha=1.0):
        from river import feature_extraction, naive_bayes

        self._tf_idf, self._bayes = feature_extraction.TFIDF(), naive_bayes.MultinomialNB(alpha)

    def score(self, text):
        """Return the text's probability of spam, according to river's naive Bayes.

        The result is the same as that of river's `predict_proba_one`. It is computed here because
        `predict_proba_one` is slow: it spends most of its time in SciPy's `logsumexp`.
        """
        found = self._bayes.joint_log_likelihood(self._tf_idf.transform_one(text))
        if len(found) < 2:
            return float(True in found)
        return 1 / (1 + math.exp(min(700, found[False] - found[True])))

    def learn(self, text, is_spam):
        self._tf_idf.learn_one(text)
        self._bayes.learn_one(self._tf_idf.transform_one(text), is_spam)

    def score_and_learn(self, text, is_spam):
        score = self.score(text)
        self.learn(text, is_spam)
        return score


class VowpalWabbit:
    """A Vowpal Wabbit model that uses logistic regression on words and word pairs.

    Each Chinese character counts as a word.
    """

    def __init__(self):
        from vowpalwabbit import Workspace

        self._model = Workspace("--loss_function logistic --link logistic --ngram 2 -l 5 --quiet")

    def score(self, text):
        return self._take(self._example(text))

    def learn(self, text, is_spam):
        self._model.learn(f"{1 if is_spam else -1} {self._example(text)}")

    def score_and_learn(self, text, is_spam):
        return self._take(f"{1 if is_spam else -1} {self._example(text)}")

    def _take(self, line):
        """Return the score of a line of Vowpal Wabbit input, and learn the line if it has a label.

        Scoring in this way is about 25% faster than calling Vowpal Wabbit's `predict`.
        """
        example = self._model.parse(line)
        self._model.learn(example)
        score = example.get_simplelabel_prediction()
        self._model.finish_example(example)
        return score

    def _example(self, text):
        return "| " + " ".join(_words(text.lower()))
