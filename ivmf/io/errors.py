"""Refusing a file: each problem has a place, and the options that would settle it."""

from typing import Any

from ivmf._runtime.advice import Advice, Choice, Spelling, as_arguments


class Problem:
    """One kind of fault in a file, found `count` times, first at `place`.

    `remedy` has a ``{}`` for each of `choices`, which are options for the reader. The first is
    proposed, as `options`, unless it has a value left open or we have to `ask` the file's owner.
    """

    def __init__(
        self,
        what: str,
        remedy: str = "",
        *choices: Choice,
        place: str = "",
        count: int = 1,
        ask: bool = False,
    ) -> None:
        self.what, self.remedy, self.choices = what, remedy, choices
        self.place, self.count = place, count
        is_proposed = choices and not ask and ... not in choices[0].values()
        self.options = dict(choices[0]) if is_proposed else {}

    def __repr__(self) -> str:
        return repr(self.spelled(as_arguments))

    def spelled(self, spell: Spelling) -> str:
        """Return one line, with options as `spell` writes them."""
        more = f" (and {self.count - 1:,} more)" * (self.count > 1)
        advice = Advice(self.what + more, self.remedy, *self.choices).spelled(spell)
        return f"{self.place}: {advice}" if self.place else advice


class InputError(ValueError):
    """A file cannot be read as it is, or could mean several things.

    Attributes
    ----------
    path : str
    problems : tuple
        Each has `place`, `what`, `count`, and `choices`: the reader's options that would settle it.
    options : dict
        Options to add to those that were given. The file has been read with them, and that
        reading lost nothing. They are empty if only the file's owner can know what is right.

    Examples
    --------
    >>> print(InputError(Problem("'BDL' has no limit", "pass {}", {"below": "min"}), path="a.csv"))
    a.csv: 'BDL' has no limit; pass below='min'
    """

    def __init__(self, *problems: Problem, path: str = "", options: Choice | None = None) -> None:
        super().__init__(*problems)
        self.problems, self.path, self.options = problems, path, dict(options or {})

    def spelled(self, spell: Spelling) -> str:
        """Return a line for each problem."""
        lines = [problem.spelled(spell) for problem in self.problems]
        listed = "\n- ".join([f"{len(lines)} problems", *lines]) if lines[1:] else lines[0]
        return f"{self.path}: {listed}" if self.path else listed

    def __str__(self) -> str:
        several = self.options and len(self.problems) > 1
        together = f"\nTogether: {as_arguments(self.options)}" if several else ""
        return self.spelled(as_arguments) + together


def refusal(what: str, remedy: str, *choices: Choice, **details: Any) -> InputError:
    """Return the error for one `Problem`."""
    return InputError(Problem(what, remedy, *choices, **details))
