"""The one error that pktjax raises for input it cannot use, and the usual checks of a value."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Bad data or settings. The message names the place and the cause, and is shown as it is."""


@contextmanager
def refusing(name: str, cause: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns a library's complaint about a file into an `InputError`."""
    expected: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except InputError:
        raise
    except expected as error:
        detail = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InputError(f"{name}: {cause} ({detail[:200]}).") from error


def check_whole(what: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    wanted = f"a whole number from {least}" + f" to {most:,}" * (most < math.inf)
    _check(what, value, isinstance(value, Integral) and least <= int(value) <= most, wanted)


def check_positive(what: str, value: Any) -> None:
    _check(what, value, isinstance(value, Real) and 0 < float(value) < math.inf, "a number above 0")


def check_from_zero(what: str, value: Any, below: float = math.inf) -> None:
    wanted = "a number from 0" + f" to below {below}" * (below < math.inf)
    _check(what, value, isinstance(value, Real) and 0 <= float(value) < below, wanted)


def check_choice(what: str, value: Any, choices: Collection[Any]) -> None:
    if value not in [*choices]:
        raise InputError(f"{what} must be one of {', '.join(map(str, choices))}, not {value!r}.")


def check_seed(seed: int, name: str = "seed") -> None:
    """Allows what NumPy, scikit-learn and a training's key can all take."""
    check_whole(f"The {name}", seed, 0, 2**32 - 1)


def _check(what: str, value: Any, holds: bool, wanted: str) -> None:
    if not holds or value is True:  # which a name such as dkt+hidden gives
        raise InputError(f"{what} must be {wanted}, not {value!r}.")
