"""The rows that a model keeps while its scaling is provisional (docs/model-file.md)."""

import zlib
from typing import Self

from pydantic import BaseModel, JsonValue, model_validator

from pdelta.encoding import Encoding, Label
from pdelta.golden.base.state import LearnerState


class FirstRows(BaseModel, extra="forbid", frozen=True, strict=True):
    """All that `partial_fit` has learned since a first batch that was too small for scaling."""

    settings: dict[str, JsonValue]
    """The arguments of the estimator that were not None."""
    rows: list[list[Label | None]]
    """The cells of each column other than the target. None is a missing value."""
    target_values: list[float]
    fitted_count: int
    """The number of rows from which the current scaling was derived."""
    weights_checksum: int = 0
    """Of the weights after the last row. Other weights have learned more than `rows`."""

    @model_validator(mode="after")
    def _check_row_count(self) -> Self:
        if len(self.rows) != len(self.target_values):
            raise ValueError("rows and target_values must have the same length")
        return self

    def check_encoding(self, encoding: Encoding) -> None:
        """Raise `ValueError` unless the rows fit the columns and the classes of `encoding`."""
        cell_count, classes = len(encoding.columns) - 1, encoding.target.classes
        if any(len(row) != cell_count for row in self.rows):
            raise ValueError(f"each of first_rows.rows must have {cell_count} cells")
        if classes and not set(self.target_values) <= set(range(len(classes))):
            raise ValueError(f"first_rows.target_values must be class indices below {len(classes)}")

    def with_checksum(self, state: LearnerState) -> Self:
        checksum = zlib.crc32(state.weights.astype("<i4").tobytes())
        return self.model_copy(update={"weights_checksum": checksum})

    def matches_state(self, state: LearnerState) -> bool:
        """Return whether the weights are those that these rows gave."""
        return self.with_checksum(state).weights_checksum == self.weights_checksum
