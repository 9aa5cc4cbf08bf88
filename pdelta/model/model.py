"""A learner together with the encoding of its data."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from numpy.typing import ArrayLike, NDArray

from pdelta.data.table import TableLike
from pdelta.encoding import EncodedInputs, Encoding
from pdelta.golden.base.learner import GoldenLearner
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.golden.base.tasks import Classification
from pdelta.golden.registry import get_kind
from pdelta.model import file_format
from pdelta.model.dataset import Dataset
from pdelta.model.file_format import Document
from pdelta.model.first_rows import FirstRows
from pdelta.model.shuffle import Shuffle
from pdelta.support.files import PathLike


class RateRegisters(NamedTuple):
    """The fields of a state, and the registers of a chip, that set the learning rate."""

    halvings: int
    floor_halvings: int


@dataclass
class Model:
    """A learner's parameters and state, the encoding of its data, and its training order.

    A `table` is a result of `read_table`, any data frame or 2-D array, or a `Dataset` from
    `build_dataset`.
    """

    parameters: LearnerParameters
    state: LearnerState
    encoding: Encoding
    shuffle: Shuffle = field(default_factory=Shuffle)
    first_rows: FirstRows | None = field(default=None, repr=False, compare=False)
    """Set only while `partial_fit` has seen too few rows for a final scaling."""

    def __post_init__(self) -> None:
        self.validate()

    def validate(self) -> None:
        """Raise `ValueError` unless the fields are consistent with each other."""
        parameters, encoding = self.parameters, self.encoding
        self.state.validate(parameters)
        self.shuffle.validate()
        if self.first_rows:
            self.first_rows.check_encoding(encoding)
        input_count, class_count = len(encoding.inputs), len(encoding.target.classes)
        if (input_count, class_count) != (parameters.channels, parameters.classes):
            raise ValueError(
                f"encoding has {input_count} inputs and {class_count} classes; "
                f"the parameters require {parameters.channels} and {parameters.classes}"
            )
        if encoding.reads_target and not parameters.horizon:
            raise ValueError(
                f"the target {encoding.target.column!r} is an input, which requires horizon > 0"
            )
        if self.shuffle.balance and not isinstance(parameters.task, Classification):
            raise ValueError(
                f"shuffle.balance must be 0 for {parameters.task.name}, not {self.shuffle.balance}"
            )

    @classmethod
    def from_weights(
        cls, parameters: LearnerParameters, weights: ArrayLike, encoding: Encoding | None = None
    ) -> Self:
        """Return an untrained model with real `weights`. The default encoding is the identity."""
        state = get_kind(parameters).state.start(parameters, weights)
        return cls(parameters, state, encoding or Encoding.create_identity(parameters))

    @property
    def learner(self) -> GoldenLearner:
        """The golden model, which updates `state` in place when it learns."""
        return get_kind(self.parameters).learner(self.parameters, self.state)

    def build_dataset(self, table: TableLike | Dataset, group: str | int | None = None) -> Dataset:
        """Align `table` with the encoding; a `Dataset` of this model is returned unchanged.

        `group` is the column that identifies the recordings, if it is not the model's own.
        """
        if isinstance(table, Dataset):
            if (table.parameters, table.encoding, group) == (self.parameters, self.encoding, None):
                return table
            table = table.table
        return Dataset.from_table(self.parameters, self.encoding, table, group)

    def encode(self, table: TableLike | Dataset) -> EncodedInputs:
        """Return the input codes, with the saturated cells and the unseen categories."""
        return self.build_dataset(table).encoded

    def encode_inputs(self, table: TableLike | Dataset) -> NDArray:
        return self.build_dataset(table).inputs

    def encode_targets(self, table: TableLike | Dataset) -> NDArray:
        """Return class indices or regression target codes. Every row must have a valid target."""
        dataset, target = self.build_dataset(table), self.encoding.target
        target.check_values(dataset.target_values, dataset.table[target.column])
        return target.encode(self.parameters, dataset.target_values)

    def decode(self, predictions: NDArray) -> NDArray:
        """Convert prediction codes to class labels or numbers."""
        return self.encoding.target.decode(self.parameters, predictions)

    def decode_values(self, predictions: NDArray) -> NDArray:
        """Convert prediction codes to class indices or numbers, which a `Score` compares."""
        return self.encoding.target.decode_values(self.parameters, predictions)

    def predict(self, table: TableLike | Dataset) -> NDArray:
        """Return a class label or a number for each row."""
        return self.decode(self.learner.predict(self.encode_inputs(table)))

    def predict_values(self, inputs: NDArray) -> NDArray:
        """Return a class index or a number for each row of input codes."""
        return self.decode_values(self.learner.predict(inputs))

    def learn(self, inputs: NDArray, targets: NDArray, samples: int) -> tuple[NDArray, NDArray]:
        """Train on the shuffle's next `samples` rows of these codes, offline: without replay.

        Return the row indices, and the prediction code for each before its update.
        """
        before, after = self.get_offline_rates(samples)
        rows = self.shuffle.draw_rows(targets, samples)
        self.state.halvings, self.state.floor_halvings = before
        try:
            return rows, self.learner.train(inputs, targets, rows, replay=False)
        finally:
            self.state.halvings, self.state.floor_halvings = after

    def get_offline_rates(self, samples: int) -> tuple[RateRegisters, RateRegisters]:
        """Return the values to set before the shuffle's next `samples` rows, and after them.

        Between two runs the state is at its lifelong rate. Below that rate, the position in the
        offline schedule follows from `shuffle.drawn`.
        """
        p, state = self.parameters, self.state
        halvings, floor = state.halvings, state.floor_halvings
        offline_floor = max(floor, p.stage_count - 1) if p.offline_halvings else floor
        if halvings >= floor:
            offline_halvings = min(self.shuffle.drawn // p.stage_samples, offline_floor)
            before = RateRegisters(max(halvings, offline_halvings), offline_floor)
            return before, RateRegisters(halvings, floor)
        final_halvings = min(halvings + (state.stage_position + samples) // p.stage_samples, floor)
        return RateRegisters(halvings, offline_floor), RateRegisters(final_halvings, floor)

    @property
    def default_resume_samples(self) -> int:
        """The samples that remain in the schedule or, after its end, those of one stage."""
        p, state = self.parameters, self.state
        position = max(self.shuffle.drawn, state.halvings * p.stage_samples + state.stage_position)
        return p.schedule_samples - position if position < p.schedule_samples else p.stage_samples

    @property
    def max_batch_samples(self) -> int:
        """The limit for one `learn` call, which stores its row order and cannot be interrupted."""
        return max(1, min(1 << 20, (1 << 32) // self.parameters.weights))

    def to_dict(self) -> Document:
        """Return the contents of the model file."""
        return file_format.build_document(
            self.parameters, self.state, self.encoding, self.shuffle, self.first_rows
        )

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        """Return the model in the contents of a model file of any supported version."""
        return cls(*file_format.parse_document(document))

    def save(self, path: PathLike) -> None:
        """Write the model file atomically. An inconsistent model raises `ValueError` instead."""
        self.validate()
        file_format.write_document(path, self.to_dict())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model file. A damaged or newer one raises `ValueError`."""
        document = file_format.read_document(path)
        try:
            return cls.from_dict(document)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
