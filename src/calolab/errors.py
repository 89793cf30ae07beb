"""The failures that users see as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class CalolabError(Exception):
    """Something calolab needs has failed."""

    exit_status = 1


class InputError(CalolabError, ValueError):
    """A setting or a file cannot be used as it is."""

    exit_status = 2


class Geant4Error(CalolabError):
    """Geant4 could not be installed, built against or run."""


class EventError(Geant4Error):
    """Geant4 gave up on one event. Its `args` are the message, the sample and the event."""

    def __str__(self) -> str:
        return str(self.args[0])


def suggest(word: str, choices: Iterable[str]) -> str:
    """The closing words of a message about an unknown name."""
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), known, n=1):
        return f"did you mean '{known[close[0]]}'?"
    return f"choose from: {', '.join(known.values())}" if known else "there are none"
