"""Conversion of table cells to input codes, and of prediction codes to classes or numbers."""

from pdelta.encoding.encoding import EncodedInputs, Encoding, count_cells, index_recordings
from pdelta.encoding.inputs import INPUT_KINDS, TAIL_RAMP_HEIGHT, Input, find_input_ranges
from pdelta.encoding.target import Label, Target

__all__ = [
    "INPUT_KINDS",
    "TAIL_RAMP_HEIGHT",
    "EncodedInputs",
    "Encoding",
    "Input",
    "Label",
    "Target",
    "count_cells",
    "find_input_ranges",
    "index_recordings",
]
