"""The arithmetic that a layer's units share, one beat at a time: outputs, gradients and steps."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.build import Platform

from pdelta.golden.local.parameters import SLOPE_FRACTION, LocalParameters
from pdelta.hdl.lib.arithmetic import saturate, shift_with_rounding_bit
from pdelta.hdl.lib.pipeline import add_register, build_lookup
from pdelta.hdl.lib.rom import build_rom
from pdelta.hdl.local.neuron import build_product
from pdelta.hdl.local.plan import LayerPlan, MultiplierRole


def _rotate_for_signed_index(table: Sequence[int]) -> list[int]:
    """Rotate a table whose origin is its middle, so that a two's complement index addresses it."""
    return [*table[len(table) // 2 :], *table[: len(table) // 2]]


def build_serialiser(
    m: Module, values: Sequence[Value], width: int, load_strobes: Sequence[Value]
) -> list[Value]:
    """Return `width` of the `values` per clock, from the clock after their `load_strobes`."""
    registers = [
        Signal(value.shape(), name=f"serialiser{index}", reset_less=True)
        for index, value in enumerate(values)
    ]
    for index, (value, load) in enumerate(zip(values, load_strobes, strict=True)):
        if index + width < len(registers):
            value = Mux(load, value, registers[index + width])
        m.d.sync += registers[index].eq(value)
    return registers[:width]


def build_activation(
    m: Module, platform: Platform | None, plan: LayerPlan, argument: Value, name: str
) -> Value:
    """Return tanh of `argument`, a truncated dot product, after 1 + `read_latency` clocks."""
    bits = plan.parameters.input_bits
    table = _rotate_for_signed_index(plan.parameters.activations)
    words = [output % (1 << bits) for output in table]
    address = add_register(m, saturate(argument, bits + 1)[0], name, bits + 1)
    return build_rom(m, platform, words, bits, address, plan.read_latency, name).as_signed()


def build_gradient(
    m: Module, plan: LayerPlan, lane: int, output: Value, desired: Value, is_valid: Value
) -> Value:
    """Return (ŷ − y) · g′, or 0 unless `is_valid`, two clocks after the product's latency."""
    parameters, shape = plan.parameters, signed(plan.parameters.gradient_bits)
    slopes, slope_shape = _rotate_for_signed_index(parameters.slopes), signed(SLOPE_FRACTION + 1)
    slope = build_lookup(slopes, output[parameters.slope_shift :], slope_shape)
    slope = add_register(m, Mux(is_valid, slope, 0), f"slope{lane}", slope_shape)
    error = desired - output.shift_left(parameters.error_shift)
    error = add_register(m, error, f"error{lane}", shape)
    product = build_product(m, plan, MultiplierRole.GRADIENT, lane, error, slope)
    extended = shift_with_rounding_bit(product, SLOPE_FRACTION)
    truncated, rounding_bit = extended.shift_right(1), extended[0]
    return add_register(m, truncated + rounding_bit, f"gradient{lane}", shape)


def build_step(
    m: Module, parameters: LocalParameters, gradient: Value, halvings: Value, name: str
) -> Value:
    """Return `gradient` × the learning rate after three clocks. The second samples `halvings`.

    A negative gradient is first reduced by less than one LSB, so that its halves also round away
    from zero.
    """
    biased = add_register(m, gradient - gradient[-1], f"{name}_biased", gradient.shape())
    shift = parameters.step_exponent + 1
    extended = Cat(biased[-1].replicate(shift), biased) if shift >= 0 else biased.shift_left(shift)
    scaled = add_register(m, extended.as_signed() >> halvings, f"{name}_scaled")
    return add_register(m, (scaled + 1).shift_right(1), name)
