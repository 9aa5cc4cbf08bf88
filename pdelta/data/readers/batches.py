"""Parsing of validated rows by pandas, in batches. A column has one type in all of them."""

import io
import re
from collections.abc import Collection

import pandas as pd
from pandas.api.types import union_categoricals

from pdelta.data import cells
from pdelta.data.conversion import MAX_CODES, MAX_SPELLINGS
from pdelta.data.readers.dialect import Dialect
from pdelta.data.readers.layout import Layout

_PROBE_ROWS = 1000
_MAX_SMALL_CELLS = 500_000
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_EDGE_COLUMNS = 16
"""Of a wide table, only this many first and last columns are probed for labels."""


class BatchParser:
    """Keeps each batch's text, since a later row can show that a column is not plain numbers."""

    def __init__(self, dialect: Dialect, layout: Layout) -> None:
        self._dialect, self._layout = dialect, layout
        self._labels = range(len(layout.names))
        self._dtypes: dict[int, type] = dict.fromkeys(layout.text_columns, object)
        self._label_columns: list[int] = []
        self._contents: list[bytes] = []
        self._frames: list[pd.DataFrame] = []

    def add_rows(self, rows: list[str]) -> None:
        if not self._contents:
            self._label_columns = self._find_label_columns(rows)
            self._dtypes |= dict.fromkeys(self._label_columns, object)
        self._contents.append("".join(rows).encode())
        frame = self._parse_content(self._contents[-1], self._dtypes)
        if len(frame) != len(rows) or not isinstance(frame.index, pd.RangeIndex):
            raise ValueError("a quote inside a cell makes the end of that cell ambiguous")
        for label, dtype in enumerate(frame.dtypes.tolist()):
            if isinstance(dtype, pd.StringDtype) and len(self._contents) > 1:
                frame[label] = self._parse_with_markers(frame[label])
        for label in self._label_columns:
            codes, distinct = pd.factorize(frame[label].to_numpy())
            frame[label] = pd.Categorical.from_codes(codes, pd.Index(distinct, object))
        self._frames.append(frame)

    def _parse_with_markers(self, column: pd.Series) -> pd.Series:
        """Return the last batch's column as numbers if its only text is markers such as "-"."""
        if not cells.has_numeric_dtype(self._frames[-1][column.name]):
            return column
        markers = {cell for cell in column.dropna().unique() if not cell[-1:].isdigit()}
        if not all(map(cells.is_missing, markers)):
            return column
        frame = self._parse_content(self._contents[-1], {}, [column.name], cells.MISSING | markers)
        return frame[column.name]

    def _find_label_columns(self, rows: list[str]) -> list[int]:
        """Return the columns with few values. Their text is kept, as they may be labels."""
        edges = sorted({*self._labels[:_EDGE_COLUMNS], *self._labels[-_EDGE_COLUMNS:]})
        probe = self._parse_content("".join(rows[:_PROBE_ROWS]).encode(), object, edges)
        is_small = len(rows) * len(edges) <= _MAX_SMALL_CELLS
        labels: list[int] = []
        for label, column in probe.items():
            distinct = column.dropna().unique()
            # In a large table, the inner columns must look like codes to be worth the time.
            is_plain = all(map(_PLAIN_INTEGER.fullmatch, distinct)) or len(distinct) > MAX_CODES
            is_likely = is_small or label in (edges[0], edges[-1], *self._layout.text_columns)
            if len(distinct) <= MAX_SPELLINGS and (is_likely or not is_plain):
                labels.append(label)
        return labels

    def build_frame(self) -> pd.DataFrame:
        """Return all rows. A column is text unless it is numeric in every batch."""
        frames, self._frames = self._frames, []
        if not frames:
            raise ValueError("there are no data rows")
        dtypes_by_column = zip(*(frame.dtypes.tolist() for frame in frames), strict=True)
        mixed = [
            label
            for label, dtypes in enumerate(dtypes_by_column)
            if label not in self._dtypes
            and not all(dtype.kind in "iuf" for dtype in dtypes)
            and not all(isinstance(dtype, pd.StringDtype) for dtype in dtypes)
        ]
        if len(frames) == 1:
            (frame,) = frames
        else:
            categorical = {
                label: union_categoricals([frame.pop(label) for frame in frames])
                for label in self._label_columns
            }
            frame = pd.concat(frames, ignore_index=True)
            for label, values in categorical.items():
                frame.insert(label, label, values)
        for label, column in self.read_text(mixed).items() if mixed else ():
            frame[label] = column
        return frame

    def read_text(self, labels: list[int]) -> pd.DataFrame:
        """Return the text of all rows of the columns `labels`."""
        frames = [self._parse_content(content, object, labels) for content in self._contents]
        return pd.concat(frames, ignore_index=True)

    def _parse_content(
        self,
        content: bytes,
        dtypes: type | dict[int, type],
        labels: Collection[int] | None = None,
        markers: Collection[str] = cells.MISSING,
    ) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(content),
            header=None,
            names=self._labels,
            usecols=labels,
            dtype=dtypes or None,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=markers,
            decimal=self._layout.decimal or ".",
            low_memory=False,
            **self._dialect,
        )
