"""What neurocomp raises, and helpers that keep the messages alike."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class NeurocompError(Exception):
    """Something that the user can put right. The message names the cause."""


class UnsupportedError(NeurocompError):
    """A valid model whose meaning cannot be kept."""


class FileError(NeurocompError):
    """A file that cannot be read or written."""


class BackendError(NeurocompError):
    """A back end that is missing or has failed."""


class NeurocompWarning(UserWarning):
    """A result that stands, with something about it that the user should know."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise NeurocompError(message)


def require_integer(name: str, value: object, minimum: int) -> None:
    require(
        isinstance(value, Integral) and int(value) >= minimum,
        f"{name} must be an integer of at least {minimum}, not {value!r}",
    )


def unknown(kind: str, name: object, choices: Iterable[str]) -> NeurocompError:
    """The error for a name that is not among `choices`."""
    choices = list(choices)
    close = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return NeurocompError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}")
