"""Messages that name options, which a program passes as arguments and a shell as flags."""

from collections.abc import Callable, Mapping
from itertools import starmap
from typing import Any, Self, TypeAlias

# Options to pass together. `...` is a value left open, and None only names the option.
Choice: TypeAlias = Mapping[str, Any]
Spelling: TypeAlias = Callable[[Choice], str]


def _argument(name: str, value: Any) -> str:
    if name == "model":  # A program chooses it by calling that class.
        return str(value)
    return name if value is None else f"{name}={'' if value is ... else repr(value)}"


def as_arguments(options: Choice) -> str:
    """Write options as in a call."""
    return ", ".join(starmap(_argument, options.items()))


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


def worded(*parts: str | Choice) -> Advice:
    """Join text, advice and options into one message.

    Examples
    --------
    >>> print(worded("after ", {"max_iter": 5}, " steps: raise ", {"tol": None}))
    after max_iter=5 steps: raise tol
    """
    template, choices = "", list[Choice]()
    for part in parts:
        if not isinstance(part, Advice):
            part = Advice(part) if isinstance(part, str) else Advice("", "{}", part)
        what = part.what.replace("{", "{{").replace("}", "}}")
        template += "; ".join(filter(None, (what, part.remedy)))
        choices += part.choices
    return Advice("", template, *choices)


def still_improving(who: str, steps: int) -> Advice:
    """Return the advice for a fit that ran out of steps."""
    remedy = " steps; raise ", {"max_iter": None}, " or ", {"tol": None}
    return worded(f"{who} was still improving after ", {"max_iter": steps}, *remedy)
