"""Messages that name options, which a program passes as arguments and a shell as flags."""

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeAlias

Choice: TypeAlias = Mapping[str, Any]  # options to pass together; `...` is a value left open
Spelling: TypeAlias = Callable[[Choice], str]


def as_arguments(options: Choice) -> str:
    """Write options as in a call."""
    return ", ".join(f"{k}={'' if value is ... else repr(value)}" for k, value in options.items())


class Advice(str):
    """The text of an error or a warning: `what` is wrong, and a `remedy` with a {} for each choice.

    Examples
    --------
    >>> print(advice := Advice("the fit did not converge", "raise {}", {"max_iter": ...}))
    the fit did not converge; raise max_iter=
    >>> advice.spelled(lambda options: "--max-iter")
    'the fit did not converge; raise --max-iter'
    """

    what: str
    remedy: str
    choices: tuple[Choice, ...]

    def __new__(cls, what: str, remedy: str = "", *choices: Choice) -> Self:
        self = super().__new__(cls, _joined(what, remedy, choices, as_arguments))
        self.what, self.remedy, self.choices = what, remedy, choices
        return self

    def __getnewargs__(self) -> Any:
        return self.what, self.remedy, *self.choices

    def spelled(self, spell: Spelling) -> str:
        """Return the text, with the options as `spell` writes them."""
        return _joined(self.what, self.remedy, self.choices, spell)


def _joined(what: str, remedy: str, choices: tuple[Choice, ...], spell: Spelling) -> str:
    return "; ".join(filter(None, (what, remedy.format(*map(spell, choices)))))
