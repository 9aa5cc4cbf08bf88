"""Integer fields packed into a word, with the first field in the least significant bits."""

from collections.abc import Iterable, Iterator

from amaranth import Shape


def pack_fields(shapes: Iterable[Shape], values: Iterable[int]) -> int:
    """Return the word that holds each of `values`, truncated to its shape."""
    word, offset = 0, 0
    for shape, value in zip(shapes, values, strict=True):
        word |= (int(value) % (1 << shape.width)) << offset
        offset += shape.width
    return word


def unpack_fields(shapes: Iterable[Shape], word: int) -> Iterator[int]:
    """The inverse of `pack_fields`. Signed fields are sign-extended."""
    for shape in shapes:
        word, value = divmod(word, 1 << shape.width)
        yield value - (value >> (shape.width - 1) << shape.width) if shape.signed else value
