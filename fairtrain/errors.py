"""The errors that users see as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user supplied is wrong. The message names the file or setting, and the cause."""


class DivergedError(ArithmeticError):
    """Training produced a loss that is not finite."""


def suggest(given: object, choices: Iterable[object]) -> str:
    """A sentence or two that offer the nearest valid choice, and list them all."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(given).lower(), names, n=1)
    hint = f'Did you mean "{names[nearest[0]]}"? ' if nearest else ""
    return f"{hint}Choose from: {', '.join(names.values())}."
