"""Errors whose message is meant for the user; the command line shows them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class SclreError(Exception):
    pass


class SettingsError(SclreError, ValueError):
    pass


class NoClassifier(SettingsError):
    pass


class DataError(SclreError):
    pass


class DataAbsent(DataError):
    pass


class Diverged(SclreError):
    pass


class InputError(DataError, ValueError):
    """Arrays that an estimator cannot take; scikit-learn expects a ValueError."""


class TooLarge(SclreError, MemoryError):
    pass


class AtChanceWarning(UserWarning):
    """A run did no better than always answering the largest superclass."""


def suggestion(name: object, valid: Iterable[str]) -> str:
    nearest = get_close_matches(str(name).lower(), list(valid), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def unknown(kind: str, name: object, valid: Iterable[str]) -> SettingsError:
    valid = sorted(valid)
    return SettingsError(
        f"Unknown {kind} {name!r}.{suggestion(name, valid)} Valid: {', '.join(valid)}."
    )
