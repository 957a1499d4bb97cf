"""The errors that are shown to the user as they are."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One thing wrong with an input: where, why and what to do."""

    field: str
    cause: str
    fix: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        file = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (file, self.field, f"{self.cause}. Fix: {self.fix}") if part)


class InputError(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class AgentDown(Exception):
    """The agent that a local command started did not come up, or has ended."""
