"""The options of `read_table`, and the limits on a table's size."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pdelta.support.messages import Message, Option

MAX_FILE_BYTES = 2 << 30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_table`. None means that the value is detected from the content."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    pad: bool = False
    keep_blank_rows: bool = False
    progress: bool = False
    add_note: Callable[[str], object] = warnings.warn
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.separator and (len(self.separator) > 1 or self.separator in '"\r\n'):
            raise ValueError(
                Message(
                    t"{Option('separator')} must be one character other than a double quote "
                    t"or a line break, not {self.separator!r}"
                )
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(
                Message(t"{Option('decimal')} must be '.' or ',', not {self.decimal!r}")
            )


def check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise ValueError(f"the content exceeds the limit of {MAX_FILE_BYTES >> 30} GiB")


def check_shape(row_count: int, column_count: int) -> None:
    """Raise `ValueError` if a limit is exceeded. `row_count` may be a running count."""
    if column_count > MAX_COLUMNS:
        raise ValueError(f"{column_count:,} columns exceed the limit of {MAX_COLUMNS:,}")
    if row_count > MAX_ROWS:
        raise ValueError(f"the table exceeds the limit of {MAX_ROWS:,} rows")
    if row_count * column_count > MAX_CELLS:
        raise ValueError(f"the table exceeds the limit of {MAX_CELLS:,} cells")
