"""The reader of LabVIEW measurement files (.lvm)."""

import lvm_read
import numpy as np
import pandas as pd

from pdelta.data.names import format_names
from pdelta.data.readers.options import ReadOptions, check_shape
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source

_SIGNATURE = "LabVIEW Measurement"


def is_labview(source: Source) -> bool:
    return next(source.preview_lines(), "").startswith(_SIGNATURE)


def read_labview(source: Source, options: ReadOptions) -> ParsedTable:
    """Return the channels of all segments; each segment is a recording."""
    lines = [line.rstrip(" \n") + "\n" for line in source.read_lines()]
    separator = "," if "Separator,Comma" in "".join(lines[:20]) else "\t"
    # The library takes only a line with at most one separator for the end of a segment.
    lines = [line if line.strip(f"{separator}\n") else "\n" for line in lines]
    lines = [
        line for line, above in zip(lines, ["", *lines], strict=False) if line + above != "\n\n"
    ]
    try:
        content = lvm_read.read_lines(lines, separator)
    except (KeyError, ValueError, SyntaxError) as error:
        raise ValueError("a segment of this LabVIEW file has no valid header and rows") from error
    segments = [content[index] for index in range(content["Segments"])]
    names = segments[0]["Channel names"]
    for segment in segments:
        if (other := segment["Channel names"]) != names:
            raise ValueError(
                f"the segments have different channels: {format_names(names)} "
                f"and {format_names(other)}"
            )
    frame = pd.concat([pd.DataFrame(segment["data"]) for segment in segments], ignore_index=True)
    check_shape(*frame.shape)
    if any(any(segment.get("comments", ())) for segment in segments):
        options.add_note("skipped the column 'Comment'")
    labels = [
        index
        for index, name in enumerate(names[: frame.shape[1]])
        if name != "Comment" and not (name == "X_Value" and index)
    ]
    frame = frame[labels]
    if source.lacks_line_break and len(frame) > 1 and frame.iloc[-1].isna().any():
        options.add_note("skipped the partial last line")
        frame = frame.iloc[:-1]
    table = ParsedTable(frame.dropna(how="all"), dict(enumerate(names)))
    table.separator_rows = np.cumsum([len(segment["data"]) for segment in segments]).tolist()
    if names[0] == "X_Value":
        table.metadata[0] = {"is_sample_index": True}
    return table
