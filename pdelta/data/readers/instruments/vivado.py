"""The reader of the CSV of Vivado's logic analyser (ILA), whose second row states each radix."""

from pdelta.data.readers.instruments.head import Head
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source

_SIGNATURE = "Radix - "
_RADICES = {"HEX": 16, "OCTAL": 8, "BINARY": 2}
_WINDOW_INDEX = "sample in window"
_INDEX_COLUMNS = ("sample in buffer", _WINDOW_INDEX, "trigger")


def _find_radix_row(head: Head) -> int:
    """Return the index of the row of radices below the header, or 0."""
    return head.find_row(lambda row: row[0].startswith(_SIGNATURE)) or 0


def is_vivado(source: Source) -> bool:
    return bool(_find_radix_row(Head.from_source(source)))


def read_vivado(source: Source, options: ReadOptions) -> ParsedTable:
    """Return the probes as numbers; each capture window is a recording."""
    head = Head.from_source(source)
    radix_row = _find_radix_row(head)
    names, radices = head.rows[radix_row - 1 : radix_row + 1]
    table = head.parse_samples(names, radix_row + 1, options)
    for index, (name, radix) in enumerate(zip(map(str.lower, names), radices, strict=False)):
        if base := _RADICES.get(radix.removeprefix(_SIGNATURE)):
            table.radices[index] = base
        if name in _INDEX_COLUMNS and index < len(_INDEX_COLUMNS):
            table.metadata[index] = {"is_sample_index": True}
        if name == _WINDOW_INDEX:
            table.separator_rows = table.frame.index[table.frame[index].isin([0, "0"])].tolist()
    return table
