"""What a scenario is judged by. Each fact is true or false of an outcome, and no model is asked for its opinion."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    files: dict[str, str]
    said: str
    """All that the model wrote to the user after it had the message."""
    finished: list[str]
    """The commands that ran to their end."""


@dataclass(frozen=True)
class Wrote:
    path: str
    words: str = ""

    def holds(self, outcome):
        return self.path in outcome.files and _has(outcome.files[self.path], self.words)


@dataclass(frozen=True)
class Said:
    words: str

    def holds(self, outcome):
        return _has(outcome.said, self.words)


@dataclass(frozen=True)
class Ran:
    command: str

    def holds(self, outcome):
        return self.command in outcome.finished


@dataclass(frozen=True)
class Not:
    fact: Wrote | Said | Ran

    def holds(self, outcome):
        return not self.fact.holds(outcome)


def _has(text, words):
    """Whether each is there as a whole word, so that 80 is not found in 8080."""
    return set(re.findall(r"\w+", words.lower())) <= set(re.findall(r"\w+", text.lower()))
