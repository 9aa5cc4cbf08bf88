"""Named overflow signals, which formal proofs read."""

from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ValueLike

from pdelta.hdl.lib.pipeline import add_register


def _get_limits(shape: Shape) -> tuple[int, int]:
    minimum = -(1 << shape.width - 1) if shape.signed else 0
    return minimum, minimum + (1 << shape.width) - 1


class OverflowSignals:
    """`overflows[name]` is high when a result recorded under `name` differs from its exact value.

    A component records its results while it is elaborated. The signals are expressions that drive
    nothing, so they become logic only in a design that reads them.
    """

    def __init__(self) -> None:
        self._conditions: dict[str, list[Value]] = {}

    def __getitem__(self, name: str) -> Value:
        return Cat(self._conditions[name]).any()

    def __contains__(self, name: str) -> bool:
        return name in self._conditions

    def check_equal(self, name: str, result: Value, exact: Value) -> None:
        self._conditions.setdefault(name, []).append(result != exact)

    def check_range(self, name: str, exact: Value, shape: Shape, enable: ValueLike = 1) -> None:
        """Record that `exact` must fit `shape` whenever `enable` is high."""
        minimum, maximum = _get_limits(shape)
        self._conditions.setdefault(name, []).append(
            enable & ((exact < minimum) | (exact > maximum))
        )

    def check_saturation(self, name: str, result: Value, exact: Value, shape: Shape) -> None:
        """Record that `result` must be `exact` clamped to the range of `shape`."""
        minimum, maximum = _get_limits(shape)
        clamped = Mux(exact > maximum, maximum, Mux(exact < minimum, minimum, exact))
        self.check_equal(name, result, clamped)

    def check_accumulator(
        self, name: str, total: Signal, term: Value, restart: Value, enable: Value
    ) -> None:
        """Record that `total`, which `build_accumulator` made of the other signals, never wraps."""
        self.check_range(name, Mux(restart, term, total + term), total.shape(), enable)

    def add_checked_register(
        self, m: Module, name: str, value: Value, register_name: str, shape: Shape
    ) -> Signal:
        """As `add_register`, for a `value` that is wider than `shape` but must fit it."""
        self.check_range(name, value, shape)
        return add_register(m, value, register_name, shape)
