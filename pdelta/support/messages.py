"""Notes and errors that mention an option, which Python and the command line spell differently."""

from collections.abc import Iterable
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
from typing import Self


@dataclass(frozen=True)
class Option:
    """A keyword argument of the library. The command line prints its own option instead."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class Message(str):
    """Text from a template string, which keeps each interpolated `Option` apart in `parts`.

    `Message(t"set {Option('taps', 12)}")` equals "set taps=12". An interpolated `Message`, or an
    exception that was raised with one, contributes its own parts.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, template: Template | tuple[str | Option, ...]) -> Self:
        parts = tuple(part for item in template for part in _expand_item(item))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[type[Self], tuple[tuple[str | Option, ...]]]:
        return type(self), (self.parts,)


def get_parts(value: object) -> tuple[str | Option, ...]:
    """Return the text and the options of a note or an exception."""
    if isinstance(value, Exception) and len(value.args) == 1 and isinstance(value.args[0], Message):
        value = value.args[0]
    if isinstance(value, Message):
        return value.parts
    return (value if isinstance(value, Option) else str(value),)


def join_messages(separator: str, items: Iterable[str | Option]) -> Message:
    """Join like `str.join`, and keep the options of `items`."""
    return Message(tuple(part for item in items for part in (separator, *get_parts(item)))[1:])


def _expand_item(item: str | Option | Interpolation) -> tuple[str | Option, ...]:
    if not isinstance(item, Interpolation):
        return (item,)
    if item.conversion or item.format_spec:
        return (format(convert(item.value, item.conversion), item.format_spec),)
    return get_parts(item.value)
