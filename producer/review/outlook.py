"""Describe how much review work is left, for both `smsfilter review` and the console."""

from msgspec import Struct


class Progress(Struct):
    """Progress towards one goal of review, shown as `done` out of `total`.

    There are three goals: to give the model the labels that end its warm-up, to label the
    unfamiliar texts that a hold has made `unsure`, and to answer enough audits for a first estimate
    of quality.
    """

    name: str
    done: int
    total: int

    def describe(self) -> str:
        return f"{self.name}: {self.done:,} of {self.total:,}"


class Outlook(Struct):
    """A summary of the review work that is left: the worthwhile questions, and the audits."""

    questions: int
    # `at_stake` estimates how many messages in the next hour will get their verdicts from the
    # answers to the remaining review questions.
    at_stake: int
    # `audits` is how many more audits are needed for a first estimate of the filter's quality.
    audits: int
    progress: list[Progress]

    @property
    def is_done(self) -> bool:
        return not (self.questions or self.audits)

    def summary(self) -> str:
        """Return a sentence that counts the worthwhile questions left, or says review is done.

        The sentence also says how many messages an hour the answers would decide.

        >>> Outlook(3, 1200, 0, []).summary()
        '3 questions matter, with about 1,200 messages an hour at stake.'
        """
        if self.is_done:
            return "Done: no question is worth your time now."
        count = self.questions + self.audits
        words = "1 question matters" if count == 1 else f"{count:,} questions matter"
        words += f", with about {self.at_stake:,} messages an hour at stake" * (self.at_stake > 1)
        return words + "."
