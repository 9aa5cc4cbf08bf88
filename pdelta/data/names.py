"""Lists of names in error messages and notes."""

from collections.abc import Sequence

_MAX_LISTED_NAMES = 12


def format_names(names: Sequence[str]) -> str:
    """Return the first names, quoted, and the count of the others, for a message."""
    listed = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed
