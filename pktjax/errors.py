"""The one error that pktjax raises for input it cannot use."""

from collections.abc import Iterator
from contextlib import contextmanager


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
