"""scikit-learn estimators that run the chip's integer arithmetic."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import (
    Tags,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pdelta.data.names import format_names
from pdelta.data.table import TableLike, as_table, has_header
from pdelta.encoding import Target, count_cells
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.tasks import Classification, Regression, Task
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.model import Dataset, Model
from pdelta.support.files import PathLike
from pdelta.training.fitting import Curve, fit_problem
from pdelta.training.model_settings import get_model_settings
from pdelta.training.preparation import infer_target
from pdelta.training.problem import Problem
from pdelta.training.provisional import mark_provisional, prepare_batch
from pdelta.training.settings import AUTO_LAYERS, NAMES, Settings
from pdelta.training.step_table import NestedSteps

_SATURATION_WARNING_FRACTION = 0.2
_SATURATION_WARNING_MIN_ROWS = 20


@runtime_checkable
class _InterchangeFrame(Protocol):
    """A data frame of another library, such as Polars."""

    columns: Sequence[str]

    def __dataframe__(self) -> object: ...

    def __getitem__(self, name: str) -> ArrayLike: ...


@dataclass(kw_only=True, repr=False, eq=False)
class _Estimator(BaseEstimator):
    """The base class. An estimator combines a subclass for a task with one for a learner."""

    rule: str | None = None
    tolerance: float | None = None
    learning_rate: float | None = None
    rate_floor: float | None = None
    offline_halvings: int | None = None
    stage_samples: int | None = None
    input_bits: int | None = None
    weight_bits: int | None = None
    product_bits: int | None = None
    counter_bits: int | None = None
    replay: int | None = None
    replay_depth: int | None = None
    class_memory: int | None = None
    samples: int | None = None
    ramps: int | None = None
    balance: float | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    _PARAMETERS_TYPE: ClassVar[type[LearnerParameters]]
    _TASK_TYPE: ClassVar[type[Task]]
    _TARGET_DTYPE: ClassVar[type | None]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        """Search for the settings that are None, and train a new model."""
        if self.__sklearn_is_fitted__():
            del self.model_
        self._fit_new_model(X, y, None, is_streaming=False)
        return self

    def predict(self, X: TableLike) -> NDArray:
        """Return a class label or a number for each row."""
        inputs = self._encode_inputs(X)
        return self._decode_predictions(self.model_.learner.predict(inputs))

    def save(self, path: PathLike) -> None:
        """Write the model file that the commands read."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return `from_model` of a model file. `partial_fit` then continues its training."""
        return cls.from_model(Model.load(path))

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return a fitted estimator whose arguments are the model's settings.

        A model stores no history, so `learning_curve_` is empty and `validation_score_` is None.
        """
        cls._check_model(model)
        estimator, encoding = cls(random_state=model.shuffle.seed), model.encoding
        settings = get_model_settings(model)
        estimator.set_params(
            **{name: settings[name] for name in estimator.get_params() if name in settings}
        )
        names = [name for name in encoding.columns if name != encoding.target.column]
        estimator.n_features_in_ = len(names)
        if encoding.header:
            estimator.feature_names_in_ = np.array(names, object)
        if encoding.target.classes:
            estimator.classes_ = np.array(encoding.target.classes)
        notes = (f"not used: {format_names(settings['ignore'])}",) if settings["ignore"] else ()
        estimator._set_fitted_attributes(model, Curve(np.empty(0, int), np.empty(0)), notes, None)
        return estimator

    @classmethod
    def _check_model(cls, model: Model) -> None:
        parameters = model.parameters
        if not isinstance(parameters.task, cls._TASK_TYPE):
            raise ValueError(f"{cls.__name__} cannot hold a model for {parameters.task.name}")
        if not isinstance(parameters, cls._PARAMETERS_TYPE):
            alternative = next(
                other
                for other in _ESTIMATORS
                if isinstance(parameters, other._PARAMETERS_TYPE)
                and other._TASK_TYPE is cls._TASK_TYPE
            )
            raise ValueError(f"{cls.__name__} cannot hold this model: {alternative.__name__} can")
        if parameters.front_end.is_sequential:
            raise ValueError(
                "an estimator predicts each row independently, but this model has taps: "
                "use pdelta.Model"
            )

    def _set_fitted_attributes(
        self, model: Model, curve: Curve, notes: tuple[str, ...], validation_score: float | None
    ) -> None:
        self.model_: Model = model
        self.learning_curve_: Curve = curve
        self.notes_ = notes
        self.validation_score_ = validation_score

    def _get_settings(self) -> dict[str, object]:
        return {name: value for name, value in self.get_params().items() if name in NAMES}

    def _decode_predictions(self, predictions: NDArray) -> NDArray:
        return self.model_.decode(predictions)

    def _infer_target(
        self, column: pd.Series, classes: ArrayLike | None, is_streaming: bool
    ) -> Target:
        raise NotImplementedError

    def _check_target_values(self, values: NDArray) -> None:
        """Raise `ValueError` if a later batch has a target value that the model cannot learn."""

    def _validate_features(self, X: TableLike, reset: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame) and isinstance(X, _InterchangeFrame):
            X = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
        if isinstance(X, pd.DataFrame) and not X.empty:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return as_table(X)
        return as_table(validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False))

    def _validate_targets(self, table: pd.DataFrame, y: ArrayLike | None) -> NDArray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        targets = check_array(y, ensure_2d=False, dtype=self._TARGET_DTYPE, input_name="y")
        targets = column_or_1d(targets, warn=True)
        check_consistent_length(table, targets)
        return targets

    def _build_dataset(self, X: TableLike) -> Dataset:
        table, model = self._validate_features(X, reset=False), self.model_
        return Dataset(model.parameters, model.encoding, model.encoding.align_in_place(table))

    def _encode_inputs(self, X: TableLike) -> NDArray:
        check_is_fitted(self)
        return self._build_dataset(X).inputs

    def _fit_new_model(
        self, X: TableLike, y: ArrayLike, classes: ArrayLike | None, is_streaming: bool
    ) -> None:
        settings = Settings.from_dict(self._get_settings())
        table = self._validate_features(X, reset=True)
        column = pd.Series(self._validate_targets(table, y), name=_choose_target_name(table, y))
        table = table.assign(**{str(column.name): column})
        target = self._infer_target(column, classes, is_streaming)
        state = self.random_state
        seed = (
            int(state) if isinstance(state, Integral) else check_random_state(state).randint(2**31)
        )
        problem = Problem(table, target, settings, is_streaming=is_streaming)
        result = fit_problem(problem, seed=seed, n_jobs=self.n_jobs)
        if is_streaming:
            mark_provisional(result.model, len(table), self._get_settings())
        validation_score = result.validation.score if result.validation else None
        self._set_fitted_attributes(result.model, result.curve, result.notes, validation_score)

    def _learn_in_order(self, X: TableLike, y: ArrayLike, classes: ArrayLike | None) -> Self:
        if not self.__sklearn_is_fitted__():
            self._fit_new_model(X, y, classes, is_streaming=True)
        dataset, model = self._build_dataset(X), self.model_
        column = pd.Series(self._validate_targets(dataset.table, y), name="y")
        values = model.encoding.target.parse_values(column)
        self._check_target_values(values)
        first_rows, rebuilt = prepare_batch(model, dataset.table, values, self.n_jobs)
        if rebuilt:
            model, dataset = rebuilt.model, rebuilt.model.build_dataset(dataset)
        if first_rows is None:
            _warn_of_saturation(dataset, values)
        targets = model.encoding.target.encode(model.parameters, values)
        predictions = model.learner.train(dataset.inputs, targets)
        model.first_rows = first_rows and first_rows.with_checksum(model.state)
        if rebuilt:
            validation_score = rebuilt.validation.score if rebuilt.validation else None
            self._set_fitted_attributes(
                model, self.learning_curve_, rebuilt.notes, validation_score
            )
        batch_score = model.parameters.task.score_samples(predictions, targets).mean()
        samples, scores = self.learning_curve_
        # `state.samples` saturates, and includes the replayed samples.
        row_count = samples.max(initial=model.shuffle.drawn) + len(targets)
        self.learning_curve_ = Curve(np.append(samples, row_count), np.append(scores, batch_score))
        return self


def _warn_of_saturation(dataset: Dataset, target_values: NDArray) -> None:
    target = dataset.encoding.target
    fraction = count_cells(dataset.encoded.saturated) / dataset.table.size
    if not target.classes:
        fraction = max(fraction, np.mean(abs((target_values - target.offset) * target.gain) > 1))
    if fraction > _SATURATION_WARNING_FRACTION and len(dataset) >= _SATURATION_WARNING_MIN_ROWS:
        warnings.warn(
            f"{fraction:.0%} of these values are outside the range of the first rows, which "
            "fixed the scaling, and are clipped to it",
            stacklevel=4,
        )


def _choose_target_name(table: pd.DataFrame, y: ArrayLike) -> str:
    """Return a name for the column `y` that `table` does not have."""
    if not has_header(table):
        return str(table.shape[1] + 1)
    name = str(getattr(y, "name", None) or "target")
    while name in table.columns:
        name += "_"
    return name


class _Classifier(ClassifierMixin, _Estimator):
    _TASK_TYPE = Classification
    _TARGET_DTYPE = None

    def partial_fit(self, X: TableLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from each row once, in order, as the chip does.

        An unfitted estimator takes its scaling and settings from this first batch or, if that has
        fewer than 50 rows, from the first 128. Its classes are `classes`, or else those of `y`.
        """
        if (
            classes is not None
            and self.__sklearn_is_fitted__()
            and set(np.ravel(classes)) != set(self.classes_)
        ):
            raise ValueError(f"classes must remain {self.classes_.tolist()}, not {classes!r}")
        return self._learn_in_order(X, y, classes)

    def decision_function(self, X: TableLike) -> NDArray:
        """Return each output's vote. Two classes have one, which is positive for the second."""
        inputs = self._encode_inputs(X)
        votes = self.model_.learner.votes(inputs).astype(float)
        # The chip resolves a tied vote to the second class.
        return votes if votes.shape[1] > 1 else np.where(votes == 0, 0.5, votes)[:, 0]

    def _decode_predictions(self, predictions: NDArray) -> NDArray:
        return self.classes_[predictions]

    def _infer_target(
        self, column: pd.Series, classes: ArrayLike | None, is_streaming: bool
    ) -> Target:
        labels = column.to_numpy()
        check_classification_targets(labels)
        self.classes_ = np.unique(labels if classes is None else classes)
        if len(self.classes_) < 2:
            hint = ": list all classes in `classes`" if is_streaming else ""
            raise ValueError(f"y has only one class{hint}")
        if classes is not None and not np.isin(labels, self.classes_).all():
            raise self._create_unknown_class_error()
        return Target(str(column.name), tuple(self.classes_.tolist()))

    def _check_target_values(self, values: NDArray) -> None:
        if (values < 0).any():
            raise self._create_unknown_class_error()

    def _create_unknown_class_error(self) -> ValueError:
        return ValueError(f"y contains a class that is not among {self.classes_.tolist()}")


class _Regressor(RegressorMixin, _Estimator):
    _TASK_TYPE = Regression
    _TARGET_DTYPE = float

    def partial_fit(self, X: TableLike, y: ArrayLike) -> Self:
        """Learn from each row once, in order. The first rows fix the scaling and the settings."""
        return self._learn_in_order(X, y, None)

    def _infer_target(
        self, column: pd.Series, classes: ArrayLike | None, is_streaming: bool
    ) -> Target:
        return infer_target(column, Regression.name, is_streaming)


@dataclass(kw_only=True, repr=False, eq=False)
class _PerceptronEstimator(_Estimator):
    cores: int | None = None
    steps: NestedSteps | PathLike | None = None
    margin: float | None = None
    margin_step: float | None = None
    resolution: int | None = None
    delay: int | None = None
    sweep_weights: int | None = None
    recovery: int | None = None

    _PARAMETERS_TYPE = Parameters


@dataclass(kw_only=True, repr=False, eq=False)
class _LocalEstimator(_Estimator):
    layers: Sequence[int] | int | str | None = field(default=None, kw_only=False)
    delays: Sequence[int] | int | None = None
    error_bits: int | None = None

    _PARAMETERS_TYPE = LocalParameters

    def _get_settings(self) -> dict[str, object]:
        layers = AUTO_LAYERS if self.layers is None else self.layers
        return super()._get_settings() | {"layers": layers}


class PDeltaClassifier(_Classifier, _PerceptronEstimator):
    """A committee of perceptrons per class, or one committee for two classes.

    Each argument is a setting of docs/training.md; one that is None is chosen from the training
    data. `X` is an array or a data frame, and may contain text and missing values.

    After fitting, `model_` is the `Model` that the chip runs, `learning_curve_` is its `Curve`,
    `notes_` are the notes that `pdelta train` would print, such as on unused columns, and
    `validation_score_` is the score of the chosen settings on the search's validation rows.
    """


class PDeltaRegressor(_Regressor, _PerceptronEstimator):
    """One committee, whose squashed vote spans the range of the training targets.

    Arguments and attributes are those of `PDeltaClassifier`.
    """


class LocalMLPClassifier(_Classifier, _LocalEstimator):
    """Layers of tanh neurons that learn by the local rule. `layers` are the hidden sizes.

    The other arguments are settings of docs/training.md. One that is None, including `layers`, is
    chosen from the training data. `X` and the attributes are those of `PDeltaClassifier`.
    """


class LocalMLPRegressor(_Regressor, _LocalEstimator):
    """As `LocalMLPClassifier`, with one output neuron that spans the range of the targets."""


_ESTIMATORS = (PDeltaClassifier, PDeltaRegressor, LocalMLPClassifier, LocalMLPRegressor)
