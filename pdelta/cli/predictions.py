"""Print predictions on stdout in batches, as CSV or as a JSON object."""

import argparse
import io
import json
import sys
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from pdelta.cli.output import format_json
from pdelta.model import Model
from pdelta.model.prediction import format_csv


class PredictionPrinter:
    """With `outlives_reader`, only `finish` raises for a closed pipe, so learning goes on."""

    def __init__(
        self, arguments: argparse.Namespace, model: Model, *, outlives_reader: bool = False
    ) -> None:
        self._is_json, self._target = arguments.json, model.encoding.target
        self._arguments, self._outlives_reader = arguments, outlives_reader
        self._pipe_error: BrokenPipeError | None = None
        self._header = '{"predictions": [' if arguments.json else "prediction\n"
        self.row_count = 0
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")

    def print_batch(self, predictions: NDArray) -> None:
        """Print the next rows. A masked entry is an empty line, or null."""
        if not len(predictions):
            return
        if self._is_json:
            text = ", " * bool(self.row_count) + json.dumps(predictions.tolist())[1:-1]
        elif np.ma.is_masked(predictions):
            pairs = zip(
                np.ma.getdata(predictions)[:, None], np.ma.getmaskarray(predictions), strict=True
            )
            text = "".join(
                "\n" if is_masked else self._format_lines(row) for row, is_masked in pairs
            )
        else:
            text = self._format_lines(predictions)
        self._write_text(text)
        self.row_count += len(predictions)

    def finish(self, fields: Mapping[str, object]) -> None:
        """End the output. `fields` follow the predictions in the JSON object."""
        others = {key: value for key, value in fields.items() if key != "predictions"}
        self._write_text(
            f"], {format_json(self._arguments, others)[1:]}\n" if self._is_json else ""
        )
        if self._pipe_error:
            raise self._pipe_error

    def _format_lines(self, predictions: NDArray) -> str:
        return format_csv(self._target.format_labels(predictions)).partition("\n")[2] + "\n"

    def _write_text(self, text: str) -> None:
        header, self._header = self._header, ""
        try:
            if not self._pipe_error:
                print(header, text, sep="", end="", flush=True)
        except BrokenPipeError as error:
            if not self._outlives_reader:
                raise
            self._pipe_error = error
