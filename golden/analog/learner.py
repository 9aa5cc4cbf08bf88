"""The behavioural model of an analog chip, fast enough to simulate many chips on real data."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.analog import kernel
from pdelta.golden.analog.imperfections import Imperfections
from pdelta.golden.analog.kernel import compress
from pdelta.golden.base.tasks import Classification
from pdelta.golden.base.validation import check_codes, check_column_count, check_finite, check_shape
from pdelta.golden.parameters import Parameters


class AnalogLearner:
    """One chip, loaded with real-valued `weights`. `chip` seeds its mismatch, noise and bit errors.

    `inputs` are real values from −1 to 1, without the bias input. Targets and predictions are the
    task's codes, as for `FixedLearner`. As in the circuit, an update is applied without delay.
    """

    def __init__(
        self,
        parameters: Parameters,
        weights: ArrayLike,
        imperfections: Imperfections | None = None,
        chip: int | Sequence[int] = 0,
    ) -> None:
        self.parameters = parameters
        self.imperfections = imperfections or Imperfections()
        self._rng = np.random.default_rng(chip)
        self._constants = kernel.Constants._make(
            field_type(getattr(parameters, name))
            for name, field_type in kernel.Constants.__annotations__.items()
        )
        self._errors = kernel.ImperfectionTuple(**vars(self.imperfections))
        self._step_table = np.array(parameters.step_table, float)
        self._mismatch = _draw_mismatch(parameters, self.imperfections, self._rng)
        self.load_weights(weights)

    @property
    def weights(self) -> NDArray:
        """A copy of the weights on the capacitors."""
        return self._weights.copy()

    def load_weights(self, weights: ArrayLike) -> None:
        """Write the weights, and restart the learning-rate schedule."""
        shape, rail = (self.parameters.total_cores, self.parameters.inputs), self.imperfections.rail
        values = np.array(weights, float, order="C")
        check_shape("weights", values, shape)
        check_finite("weights", values)
        self._weights, self._trained_count = values.clip(-rail, rail), 0
        self._effective = kernel.EffectiveWeights(
            _pad_matrix(values, kernel.CORE_MULTIPLE), *np.empty((2, len(values)))
        )
        kernel.refresh_effective_weights(
            self._errors, self._mismatch, self._weights, self._effective
        )

    def apply_leakage(self, seconds: float) -> None:
        """Advance time by `seconds` without training."""
        if not 0 <= seconds < math.inf:
            raise ValueError(f"seconds must be finite and at least 0, not {seconds!r}")
        kernel.apply_leakage(
            self._errors, self._mismatch, self._weights, self._effective, float(seconds)
        )

    def compute_dots(self, inputs: ArrayLike) -> NDArray:
        """Return the comparators' input for each row and core, without noise."""
        compressed = compress(self._append_bias(inputs), self.imperfections.input_compression)
        weights = self._effective.weights[: len(self._weights), : compressed.shape[1]]
        return compressed @ weights.T + self._effective.dot_offsets

    def predict(self, inputs: ArrayLike) -> NDArray:
        return self._run_samples(self._append_bias(inputs))

    def train(
        self, inputs: ArrayLike, targets: ArrayLike, order: ArrayLike | None = None
    ) -> NDArray:
        """Train on the rows in `order`, or on all; return the prediction before each update."""
        rows, task = self._append_bias(inputs), self.parameters.task
        # The circuit has no decision-directed mode, so the target code for it is excluded.
        allowed = task.predictions if isinstance(task, Classification) else task.targets
        codes = _to_codes("targets", targets, (len(rows),), allowed)
        if order is not None:
            order = _to_codes("order", order, (np.size(order),), range(len(rows)))
        return self._run_samples(rows, targets=codes, order=order)

    def train_open_loop(self, inputs: ArrayLike, broadcasts: ArrayLike) -> NDArray:
        """Train on each row, bypassing the vote: `broadcasts` has a column per committee."""
        rows = self._append_bias(inputs)
        shape = len(rows), self.parameters.committees
        codes = _to_codes("broadcasts", broadcasts, shape, range(4))
        return self._run_samples(rows, broadcasts=codes)

    def _run_samples(
        self,
        rows: NDArray,
        *,
        targets: NDArray | None = None,
        broadcasts: NDArray | None = None,
        order: NDArray | None = None,
    ) -> NDArray:
        samples = kernel.Samples(
            rows,
            _pad_matrix(compress(rows, self.imperfections.input_compression)),
            np.empty(0, np.int64) if targets is None else targets,
            np.empty((0, 0), np.int64) if broadcasts is None else broadcasts,
            np.arange(len(rows)) if order is None else order,
        )
        outputs = kernel.Outputs(
            predictions=np.empty(len(samples.order), np.int32),
            dots=np.empty(len(self._effective.weights)),
            votes=np.empty(self.parameters.committees, np.int32),
        )
        kernel.run_samples(
            self._constants,
            self._errors,
            self._step_table,
            self._mismatch,
            self._weights,
            self._effective,
            self._trained_count,
            samples,
            outputs,
            self._rng,
        )
        if targets is not None or broadcasts is not None:
            self._trained_count += len(samples.order)
        return outputs.predictions

    def _append_bias(self, inputs: ArrayLike) -> NDArray:
        values, feature_count = np.asarray(inputs, float), self.parameters.features
        check_column_count("inputs", values, feature_count)
        if not (abs(values) <= 1).all():
            raise ValueError("inputs must be numbers from -1 to 1")
        rows = np.full((len(values), feature_count + 1), -1.0)
        rows[:, :-1] = values
        return rows


def _draw_mismatch(
    parameters: Parameters, errors: Imperfections, rng: np.random.Generator
) -> kernel.Mismatch:
    """The normal deviates do not depend on `errors`, so a sweep scales the same chip."""
    input_count = parameters.inputs
    per_synapse = iter(rng.standard_normal((11, parameters.total_cores, input_count)))
    per_core = iter(rng.standard_normal((5, parameters.total_cores)))
    attenuation = 1 + errors.sum_droop * input_count
    step_log_gain = errors.step_mismatch * next(per_synapse)
    dot_offset = errors.product_offset * math.sqrt(input_count) / attenuation * next(per_core)
    # The thresholds come from replica cells: one multiplier, and four squarers.
    margin = parameters.margin / (1 + errors.sum_droop)
    margin /= math.sqrt(
        (1 + errors.weight_compression * parameters.margin)
        * (1 + errors.input_compression * min(parameters.margin, 1))
    )
    square_offset = errors.square_offset * math.sqrt(input_count) * next(per_core)
    square_attenuation = (1 + errors.square_droop * input_count) / (1 + errors.square_droop * 4)
    min_square_sum, max_square_sum = (
        4 * compress(norm**2 / 4, errors.square_compression) * square_attenuation - square_offset
        for norm in (1 - errors.norm_band, 1 + errors.norm_band)
    )
    return kernel.Mismatch(
        gain=np.exp(errors.gain_mismatch * next(per_synapse)) / attenuation,
        weight_offset=errors.weight_offset * next(per_synapse),
        input_offset=errors.input_offset * next(per_synapse),
        up_gain=np.exp(step_log_gain + errors.step_asymmetry * next(per_synapse)),
        down_gain=np.exp(step_log_gain + errors.step_asymmetry * next(per_synapse)),
        raise_injection=errors.injection * next(per_synapse),
        lower_injection=errors.injection * next(per_synapse),
        grow_gain=np.exp(errors.grow_mismatch * next(per_synapse)),
        grow_offset=errors.grow_offset * next(per_synapse),
        drift=errors.leak_drift * next(per_synapse),
        dot_offset=dot_offset + errors.comparator_offset * next(per_core),
        margin_low=errors.margin_offset * next(per_core) - margin,
        margin_high=errors.margin_offset * next(per_core) + margin,
        min_square_sum=min_square_sum,
        max_square_sum=max_square_sum,
    )


def _pad_matrix(matrix: NDArray, row_multiple: int = 1) -> NDArray:
    """Pad with zeros, to multiples of `row_multiple` rows and `INPUT_MULTIPLE` columns."""
    row_count, column_count = matrix.shape
    row_padding, column_padding = -row_count % row_multiple, -column_count % kernel.INPUT_MULTIPLE
    padded = np.zeros((row_count + row_padding, column_count + column_padding))
    padded[:row_count, :column_count] = matrix
    return padded


def _to_codes(name: str, values: ArrayLike, shape: tuple[int, ...], allowed: range) -> NDArray:
    """Validate the integer argument `name`: the compiled loop does not check bounds."""
    array = np.asarray(values)
    check_shape(name, array, shape)
    if array.size:
        check_codes(name, array, allowed)
    return np.ascontiguousarray(array, np.int64)
