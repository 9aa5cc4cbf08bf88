"""Learning rules as step tables.

A core's weight delta is η · step · z. The step is `table[broadcast][positive][inside]`,
where `positive` is α·z ≥ 0 and `inside` is |α·z| < margin.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

type StepTable = tuple[tuple[tuple[float, ...], ...], ...]

STEP_FRACTION = 4
"""Steps are multiples of 2⁻⁴."""
MAX_STEP = 4


class Broadcast(IntEnum):
    """The two-bit code that the vote block sends to the cores of a committee."""

    NEUTRAL = 0
    UP = 1
    """The output was too low: ô < o − ε."""
    DOWN = 2
    """The output was too high: ô > o + ε."""


def build_pdelta_table(margin_step: float) -> StepTable:
    """Return Figure 1 of Auer, Burgsteiner and Maass, with `margin_step` as μ."""
    clear_negative, clear_positive = (0.0, -margin_step), (0.0, margin_step)
    return (
        (clear_negative, clear_positive),
        ((1.0, 1.0), clear_positive),
        (clear_negative, (-1.0, -1.0)),
    )


def build_window_table() -> StepTable:
    """Return the window rule: only the cores inside the margin follow the broadcast."""
    return tuple(((0.0, step), (0.0, step)) for step in (0.0, 1.0, -1.0))


def build_recovery_table(table: StepTable) -> StepTable:
    """Return `table` for a recovery update: a core that opposes the broadcast counts as inside.

    The paper's rule already updates those cores, so it is its own recovery table.
    """
    neutral, (up_negative, up_positive), (down_negative, down_positive) = table
    return neutral, ((up_negative[1],) * 2, up_positive), (down_negative, (down_positive[1],) * 2)


def validate_step_table(steps: ArrayLike) -> StepTable:
    """Return `steps` as nested tuples. Raise `ValueError` if the hardware cannot represent them."""
    try:
        table = np.array(steps, dtype=float)
    except TypeError, ValueError:
        table = np.empty(0)
    if table.shape != (3, 2, 2):
        raise ValueError(
            "steps must be 3 × 2 × 2 numbers, as [neutral, up, down][negative, positive]"
            f"[outside, inside], not {steps!r}"
        )
    for step in table.flat:
        if not (abs(step) <= MAX_STEP and (step * 2**STEP_FRACTION).is_integer()):
            raise ValueError(
                f"a step must be a multiple of 1/{2**STEP_FRACTION} "
                f"from -{MAX_STEP} to {MAX_STEP}, not {step}"
            )
    return tuple(tuple(map(tuple, rows)) for rows in table.tolist())
