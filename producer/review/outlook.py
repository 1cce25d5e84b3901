"""How much of review is left, in the words that the command and the console both show."""

from msgspec import Struct


class Progress(Struct):
    """How far review has got with warm-up, with a hold, or with the first audits."""

    name: str
    done: int
    total: int

    def describe(self) -> str:
        return f"{self.name}: {self.done:,} of {self.total:,}"


class Outlook(Struct):
    """The questions that are worth a person's time."""

    questions: int
    at_stake: int  # About how many messages of the next hour their answers will decide.
    audits: int  # How many audits the first quality figures still need.
    progress: list[Progress]

    @property
    def is_done(self) -> bool:
        return not (self.questions or self.audits)

    def summary(self) -> str:
        """Say how many questions matter and what is at stake, or that review is done.

        >>> Outlook(3, 1200, 0, []).summary()
        '3 questions matter, with about 1,200 messages an hour at stake.'
        """
        if self.is_done:
            return "Done: no question is worth your time now."
        count = self.questions + self.audits
        words = "1 question matters" if count == 1 else f"{count:,} questions matter"
        words += f", with about {self.at_stake:,} messages an hour at stake" * (self.at_stake > 1)
        return words + "."
