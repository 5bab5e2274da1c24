"""Error messages that point to the nearest valid name."""

from collections.abc import Iterable
from difflib import get_close_matches


class UnknownNameError(KeyError, ValueError):
    """A site, agent, concept or other name that does not exist."""

    def __init__(self, what: str, name: object, known: Iterable[object], advice: str = "") -> None:
        names = [str(option) for option in known]
        message = f"There is no {what} {name!r}."
        if close := get_close_matches(str(name), names, 1, 0.5):
            message += f" Did you mean {close[0]!r}?"
        if names:
            more = f" and {len(names) - 20} more" if len(names) > 20 else ""
            message += f" Choose from: {', '.join(names[:20])}{more}."
        super().__init__(f"{message} {advice}".strip())

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it


def require_count(name: str, value: object, limit: int, least: int = 1) -> None:
    """Refuses anything but a whole number within bounds."""
    if not hasattr(value, "__index__") or not least <= value.__index__() <= limit:
        raise ValueError(f"{name} must be a whole number from {least} to {limit:,}, not {value!r}.")
