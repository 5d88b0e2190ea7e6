"""The errors that users see as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user supplied is wrong. The message names the file or setting, and the cause."""


class DivergedError(ArithmeticError):
    """Training produced a loss that is not finite."""


def nearest(given: object, choices: Iterable[object]) -> str:
    """A sentence, with a space after it, that offers the nearest valid choice if one is near."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    found = difflib.get_close_matches(str(given).lower(), names, n=1)
    return f'Did you mean "{names[found[0]]}"? ' if found else ""


def suggest(given: object, choices: Iterable[object]) -> str:
    """A sentence or two that offer the nearest valid choice, and list them all."""
    names = {str(choice).lower(): str(choice) for choice in choices}.values()
    return f"{nearest(given, names)}Choose from: {', '.join(names)}."
