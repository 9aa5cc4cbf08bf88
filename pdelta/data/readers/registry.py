"""The reader of each file format, selected by content."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from pdelta.data.readers.arff import is_arff, read_arff
from pdelta.data.readers.arrays import is_numpy, read_arrays
from pdelta.data.readers.delimited import read_delimited
from pdelta.data.readers.instruments import labview, plotter, rigol, sigrok, tektronix, vivado
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source
from pdelta.data.readers.time_series import is_time_series, read_time_series
from pdelta.data.readers.workbook import is_workbook, read_workbook


@dataclass(frozen=True)
class Reader:
    """A file format: `accepts` recognises it, and `read` parses it or raises `ValueError`."""

    accepts: Callable[[Source], bool]
    read: Callable[[Source, ReadOptions], ParsedTable]


def parse_table(data: bytes, options: ReadOptions) -> ParsedTable:
    """Parse `data` with the first of `READERS` that accepts it."""
    with closing(Source(data, options)) as source:
        return next(reader for reader in READERS if reader.accepts(source)).read(source, options)


def _read_archive(source: Source, options: ReadOptions) -> ParsedTable:
    return parse_table(source.extract_single_member(), options)


READERS = (
    Reader(is_workbook, read_workbook),
    Reader(is_numpy, read_arrays),
    Reader(lambda source: bool(source.member_names), _read_archive),
    Reader(is_arff, read_arff),
    Reader(is_time_series, read_time_series),
    Reader(labview.is_labview, labview.read_labview),
    Reader(rigol.is_rigol, rigol.read_rigol),
    Reader(sigrok.is_sigrok, sigrok.read_sigrok),
    Reader(tektronix.is_tektronix, tektronix.read_tektronix),
    Reader(vivado.is_vivado, vivado.read_vivado),
    Reader(plotter.is_plotter, plotter.read_plotter),
    Reader(lambda source: True, read_delimited),
)
"""In order of precedence: xlsx, ods and npz are zip archives too, and the rest is text."""
