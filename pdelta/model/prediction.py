"""A model's predictions for a table, with notes, as JSON or CSV."""

import csv
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.table import TableLike
from pdelta.encoding import EncodedInputs, Label, count_cells
from pdelta.model.model import Model


@dataclass(frozen=True)
class Prediction:
    predictions: NDArray
    """A class label or a number for each row, in table order."""
    encoded: EncodedInputs
    signal_notes: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        return [*self.encoded.format_notes(), *self.signal_notes]

    def to_dict(self) -> dict[str, int | list[Label]]:
        return {
            "predictions": self.predictions.tolist(),
            "rows": len(self.predictions),
            "saturated": count_cells(self.encoded.saturated),
            "unseen": count_cells(self.encoded.unseen),
        }


def predict(model: Model, table: TableLike, group: str | int | None = None) -> Prediction:
    """Predict each row. `group` is the column of recordings, if it is not the model's own."""
    dataset = model.build_dataset(table, group)
    notes = (*dataset.notation_notes, *dataset.signal_notes)
    return Prediction(model.predict(dataset), dataset.encoded, notes)


def format_csv(predictions: NDArray) -> str:
    """Return a header line, then one line per prediction."""
    indices, distinct = pd.factorize(predictions)
    lines = np.array([_format_line(prediction) for prediction in distinct.tolist()], object)
    return "\n".join(["prediction", *lines[indices]])


def _format_line(prediction: Label) -> str:
    text = f"{prediction:.12g}" if isinstance(prediction, float) else str(prediction)
    # Escape a label that a spreadsheet would evaluate as a formula. A bare "+" is not one.
    if (
        text.startswith(tuple("=+-@\t\r"))
        and text.strip("=+-@")
        and cells.parse_number(text) is None
    ):
        text = f"'{text}"
    line = io.StringIO()
    csv.writer(line).writerow([text])
    return line.getvalue().removesuffix("\r\n")
