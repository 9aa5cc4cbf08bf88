"""The paper's training in floating point: its error function, update rules and schedules.

`z` has one row per example with the constant input last, and `targets` are the paper's o in
[−1, 1]. Figure 1 itself is implemented in `pdelta.golden.floating`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.jit import compile_kernel
from pdelta.golden.floating import compute_error_sign, compute_pdelta_step, squash
from pdelta.paper.method import CHOICES, Method

_PDELTA, _OPTION1, _OPTION2, _MADALINE = range(4)
_UNIT, _MEAN, _SUM, _ONLINE = range(4)
_MIN_IMPROVEMENT = 0.01
_DEFAULT_MARGIN_COUNT = 0.25
"""M_min if ε = 0, which would make the paper's ερ zero."""

# "reassoc" lets LLVM reorder sums, so that they vectorise.
_inline = compile_kernel(fastmath={"reassoc"}, forceinline=True)
_compile = compile_kernel(fastmath={"reassoc"}, cache=True, nogil=True)


class RuleConstants(NamedTuple):
    """A `Method` encoded as numbers, for the compiled loops."""

    kind: int
    update: int
    is_implicit: bool
    has_threshold_output: bool
    resolution: int
    tolerance: float
    margin_step: float
    margin_count: float
    """M_min, or 0 for a fixed margin."""

    @classmethod
    def from_method(cls, method: Method, is_regression: bool) -> RuleConstants:
        resolution = int(method.resolution or (method.cores if is_regression else 1))
        count = method.tolerance * resolution or _DEFAULT_MARGIN_COUNT
        return cls(
            CHOICES["rule"].index(method.rule),
            CHOICES["update"].index(method.update),
            method.normalisation == "implicit",
            resolution == 1 and not is_regression,
            resolution,
            float(method.tolerance),
            float(method.margin_step),
            float(count) if method.automatic_margin else 0.0,
        )


class History(NamedTuple):
    """The error function, η and γ at the start of each epoch, and at the end."""

    errors: NDArray
    rates: NDArray
    margins: NDArray


@_inline
def _count_vote(dots: NDArray) -> int:
    vote = 0
    for dot in dots:
        vote += 1 if dot >= 0 else -1
    return vote


@_inline
def _compute_vote_error(rule: RuleConstants, vote: int, target: float) -> int:
    return compute_error_sign(
        squash(vote, rule.resolution, rule.has_threshold_output), target, rule.tolerance
    )


@_inline
def _compute_row_dots(weights: NDArray, z: NDArray, dots: NDArray) -> None:
    for core in range(dots.size):
        dot = 0.0
        for j in range(z.size):
            dot += weights[core, j] * z[j]
        dots[core] = dot


@_compile
def compute_dots(weights: NDArray, z: NDArray, dots: NDArray) -> None:
    """Set dots = z · weightsᵀ."""
    for row in range(len(z)):
        _compute_row_dots(weights, z[row], dots[row])


@_compile
def compute_error(rule: RuleConstants, dots: NDArray, targets: NDArray, margin: float) -> float:
    """Return equation (4), summed over the examples. For MADALINE, return the error count."""
    total = 0.0
    for row in range(len(dots)):
        error_sign = _compute_vote_error(rule, _count_vote(dots[row]), targets[row])
        if rule.kind == _MADALINE:
            total += abs(error_sign)
            continue
        for dot in dots[row]:
            if error_sign == (1 if dot >= 0 else -1):
                total += rule.margin_step * margin + abs(dot)
            elif abs(dot) < margin:
                total += rule.margin_step * (margin - abs(dot))
    return total


@_inline
def _is_selected(rule: RuleConstants, dots: NDArray, core: int, vote: int, target: float) -> bool:
    """Return whether an incorrect core is corrected. Those closest to zero have priority."""
    side, rank = 1 if dots[core] >= 0 else -1, 0
    for other in range(dots.size):
        if (dots[other] >= 0) == (side > 0):
            rank += (abs(dots[other]), other) < (abs(dots[core]), core)
    if rule.kind == _OPTION1:
        return rank == 0
    return _compute_vote_error(rule, vote - 2 * side * rank, target) == side


@_inline
def _add_steps(
    rule: RuleConstants,
    dots: NDArray,
    z: NDArray,
    target: float,
    margin: float,
    gain: float,
    sums: NDArray,
) -> float:
    """Add gain · Δ for one example to each core's row of `sums`; return Δγ / η."""
    vote, inside_count = _count_vote(dots), 0
    error_sign = _compute_vote_error(rule, vote, target)
    for core in range(dots.size):
        dot = dots[core]
        is_incorrect = error_sign == (1 if dot >= 0 else -1)
        inside_count += not is_incorrect and abs(dot) < margin
        if (
            is_incorrect
            and rule.kind != _PDELTA
            and not _is_selected(rule, dots, core, vote, target)
        ):
            continue
        if rule.kind == _MADALINE:
            # Widrow's α-LMS step, towards the opposite output.
            step = (-error_sign - dot) / _compute_squared_norm(z) if is_incorrect else 0.0
        else:
            step = compute_pdelta_step(dot, error_sign, margin, rule.margin_step)
        if step:
            for j in range(z.size):
                sums[core, j] += gain * step * z[j]
    return rule.margin_count - min(4 * rule.margin_count, inside_count)


@_inline
def _compute_squared_norm(vector: NDArray) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return total


@_inline
def _apply_update(rule: RuleConstants, weights: NDArray, sums: NDArray, rate: float) -> None:
    """Apply α ← α + η · Δ and the normalisation. Δ is read from `sums`, which is cleared."""
    for core in range(len(weights)):
        alpha, delta = weights[core], sums[core]
        length = np.sqrt(_compute_squared_norm(delta))
        if length == 0 and not rule.is_implicit:
            continue
        gain = rate / length if rule.update == _UNIT and length else rate
        decay = (
            rate * (_compute_squared_norm(alpha) - 1)
            if rule.is_implicit and rule.kind != _MADALINE
            else 0.0
        )
        for j in range(alpha.size):
            alpha[j] += gain * delta[j] - decay * alpha[j]
            delta[j] = 0
        norm = np.sqrt(_compute_squared_norm(alpha))
        if norm and not rule.is_implicit and rule.kind != _MADALINE:
            for j in range(alpha.size):
                alpha[j] /= norm


@_compile
def _train_epoch(
    rule: RuleConstants,
    weights: NDArray,
    z: NDArray,
    targets: NDArray,
    dots: NDArray,
    order: NDArray,
    sums: NDArray,
    rate: float,
    margin: float,
) -> float:
    """Update `weights` in one pass over the examples, and return the new γ."""
    is_online, margin_delta = rule.update == _ONLINE, 0.0
    gain = 1 / len(z) if rule.update == _MEAN else 1.0
    for index in range(len(z)):
        row = order[index]
        if is_online:
            _compute_row_dots(weights, z[row], dots[row])
        margin_delta += _add_steps(rule, dots[row], z[row], targets[row], margin, gain, sums)
        if is_online or index == len(z) - 1:
            _apply_update(rule, weights, sums, rate)
            margin, margin_delta = (
                max(0.0, margin + rate * margin_delta / (1 if is_online else len(z))),
                0.0,
            )
    return margin


def has_stalled(errors: list[float]) -> bool:
    """Section 5.3's stopping rule: the error fell by under 1% in the last half of the epochs."""
    return errors[-1] > (1 - _MIN_IMPROVEMENT) * errors[(len(errors) - 1) // 2]


def train(
    method: Method,
    weights: NDArray,
    z: NDArray,
    targets: NDArray,
    rng: np.random.Generator,
    is_regression: bool = False,
) -> History:
    """Train `weights` in place until the stopping rule holds or the error is zero."""
    rule = RuleConstants.from_method(method, is_regression)
    dots, sums, order = np.empty((len(z), len(weights))), np.zeros_like(weights), np.arange(len(z))
    rate, margin = float(method.learning_rate), float(method.margin)
    errors: list[float] = []
    rates, margins = [], [margin]
    min_error, best_weights = np.inf, weights
    for epoch in range(method.max_epochs + 1):
        if not np.isfinite(weights).all():
            raise ValueError("training diverged: lower learning_rate, or normalise explicitly")
        compute_dots(weights, z, dots)
        error = compute_error(rule, dots, targets, margin)
        if method.schedule == "decreasing":
            rate = method.learning_rate / (epoch + 1) ** 0.5
        elif errors:
            # Evaluate both errors at the same γ, to isolate the effect of the weight update.
            comparable_error = (
                error if margin == margins[-2] else compute_error(rule, dots, targets, margins[-2])
            )
            rate *= (
                1.1
                if comparable_error < errors[-1]
                else 0.5
                if comparable_error > errors[-1]
                else 1.0
            )
        errors.append(error)
        rates.append(rate)
        if method.keep == "best" and not method.automatic_margin and error < min_error:
            min_error, best_weights = error, weights.copy()
        is_solved = error == 0 and not method.automatic_margin
        is_stalled = epoch >= method.min_epochs and has_stalled(errors)
        if is_solved or is_stalled or epoch == method.max_epochs:
            break
        if method.update == "online":
            rng.shuffle(order)
        margin = _train_epoch(rule, weights, z, targets, dots, order, sums, rate, margin)
        margins.append(margin)
    weights[:] = best_weights
    return History(np.array(errors), np.array(rates), np.array(margins))
