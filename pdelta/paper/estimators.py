"""The paper's parallel perceptron, in floating point, as scikit-learn estimators."""

from dataclasses import replace
from typing import Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pdelta.encoding import Encoding, Input, Target
from pdelta.golden.parameters import ParameterOverrides, Parameters
from pdelta.model import Model
from pdelta.paper.learning import RuleConstants, train
from pdelta.paper.method import Method


def _fit_unit_scaling(values: NDArray) -> tuple[NDArray, NDArray]:
    """Return the offset and gain that map each column onto [−1, 1], or onto 0 if constant."""
    low, high = values.min(axis=0) / 2, values.max(axis=0) / 2
    return low + high, np.divide(1, high - low, out=np.zeros_like(low), where=high > low)


class _PaperEstimator(BaseEstimator):
    """After `fit`, `weights_` has one row per core, and `history_` the per-epoch metrics."""

    def __init__(self, method: Method | None = None, random_state: int | None = 0) -> None:
        self.method = method
        self.random_state = random_state

    def _fit(self, values: NDArray, targets: NDArray, target: Target) -> Self:
        method = self.method_ = self.method or Method()
        self.target_ = target
        self.offsets_, self.gains_ = _fit_unit_scaling(values)
        rng = np.random.default_rng(self.random_state)
        weights = rng.normal(size=(method.cores, values.shape[1] + 1))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        self.history_ = train(
            method, weights, self._prepare_inputs(values), targets, rng, is_regressor(self)
        )
        self.weights_ = weights
        return self

    def _prepare_inputs(self, values: NDArray) -> NDArray:
        if self.method_.scaling == "range":
            values = ((values - self.offsets_) * self.gains_).clip(-1, 1)
        return np.ascontiguousarray(np.column_stack([values, np.full(len(values), -1.0)]))

    def _compute_votes(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self, "weights_")
        z = self._prepare_inputs(validate_data(self, X, dtype=float, reset=False))
        return np.where(z @ self.weights_.T >= 0, 1, -1).sum(axis=1)

    @property
    def _resolution(self) -> int:
        return RuleConstants.from_method(self.method_, is_regressor(self)).resolution

    def quantise(self, **settings: Unpack[ParameterOverrides]) -> Model:
        """Return a fixed-point model, which continues to train by Figure 1 at `rate_floor`.

        `settings` are fields of `Parameters`, such as word widths.
        """
        check_is_fitted(self, "weights_")
        method, weights = self.method_, self.weights_
        if method.scaling == "none":
            # The same hyperplanes, for inputs in the chip's range.
            spans = np.divide(1, self.gains_, out=np.zeros_like(self.gains_), where=self.gains_ > 0)
            thresholds = weights[:, -1] - weights[:, :-1] @ self.offsets_
            weights = np.column_stack([weights[:, :-1] * spans, thresholds])
        norms = np.linalg.norm(weights, axis=1, keepdims=True)
        defaults: ParameterOverrides = {
            "rule": "pdelta",
            "margin": float(self.history_.margins[-1]),
            "margin_step": method.margin_step,
            "resolution": self._resolution,
            "tolerance": method.tolerance,
            "learning_rate": settings.get("rate_floor", Parameters.rate_floor),
        }
        parameters = Parameters(
            features=self.n_features_in_,
            classes=len(self.target_.classes),
            cores=method.cores,
            **defaults | settings,
        )
        return Model.from_weights(
            parameters, weights / np.where(norms, norms, 1), self._build_encoding()
        )

    def _build_encoding(self) -> Encoding:
        feature_names = getattr(self, "feature_names_in_", None)  # Set only for a data frame.
        has_header = feature_names is not None
        *names, target_name = (str(index + 1) for index in range(self.n_features_in_ + 1))
        if feature_names is not None:
            names, target_name = list(feature_names), "target"
            while target_name in names:
                target_name += "_"
        gains = self.gains_ * (1 - 1e-9)  # Keeps a column's extremes in range despite rounding.
        inputs = tuple(
            Input(name, offset=float(offset), gain=float(gain), fill=float(offset))
            for name, offset, gain in zip(names, self.offsets_, gains, strict=True)
        )
        return Encoding(
            (*names, target_name),
            inputs,
            replace(self.target_, column=target_name),
            header=has_header,
        )


class PaperClassifier(ClassifierMixin, _PaperEstimator):
    """A binary classifier. The second class is positive."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, labels = validate_data(self, X, y, dtype=float)
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} class(es)"
            )
        return self._fit(values, 2.0 * indices - 1, Target("", tuple(self.classes_.tolist())))

    def predict(self, X: ArrayLike) -> NDArray:
        is_positive = self._compute_votes(X) >= 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class PaperRegressor(RegressorMixin, _PaperEstimator):
    """A regressor. The range of the training targets is mapped onto [−1, 1]."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, numbers = validate_data(self, X, y, dtype=float, y_numeric=True)
        (offset,), (gain,) = _fit_unit_scaling(numbers[:, None].astype(float))
        if gain == 0:
            raise ValueError(f"the {len(numbers)} sample(s) all have the same target")
        target = Target("", offset=float(offset), gain=float(gain))
        return self._fit(values, ((numbers - offset) * gain).clip(-1, 1), target)

    def predict(self, X: ArrayLike) -> NDArray:
        output = (self._compute_votes(X) / self._resolution).clip(-1, 1)
        return output / self.target_.gain + self.target_.offset
