"""The error that a user can fix."""

from collections.abc import Iterable


class StoplabError(Exception):
    """Its message says what is wrong and how to fix it. The command line prints it and exits with 2."""


def choices(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    near = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(names)}."
