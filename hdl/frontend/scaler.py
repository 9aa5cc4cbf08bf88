"""Scales ADC codes to a learner's inputs, with the minimum multiplier count for its throughput.

The multipliers are built from LUTs, which leaves the DSP blocks to the learner. A constant gain
costs one adder per set bit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.hdl.base.interfaces import get_sample_layout, get_sideband
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.lib.multiplier import build_lut_multiplier
from pdelta.hdl.lib.pipeline import (
    Counter,
    ShiftRegister,
    add_delay,
    add_register,
    build_lookup,
    build_mux,
)


@dataclass(frozen=True)
class Affine:
    """⌊(gain · code + bias) / 2^shift⌋ of one channel's code, clamped to [`low`, `high`].

    `bias` includes the rounding offset, so a zero remainder is a tie, which rounds to even.
    """

    channel: int
    gain: int
    bias: int
    shift: int
    low: int
    high: int


@dataclass(frozen=True)
class Scaling:
    """The map to each learner input from one of `channels` ADC codes of shape `code`."""

    code: Shape
    channels: int
    inputs: tuple[Affine, ...]

    @cached_property
    def shift(self) -> int:
        return max(affine.shift for affine in self.inputs)

    @cached_property
    def gains(self) -> list[int]:
        """The gains, normalised to the common `shift`."""
        return [affine.gain << self.shift - affine.shift for affine in self.inputs]

    @cached_property
    def gain_bits(self) -> int:
        return max(2, _get_signed_shape(self.gains).width)

    @property
    def latency(self) -> int:
        return ceil_log2(self.gain_bits) + 4


def get_scaler_folding(plan: LearnerPlan) -> tuple[int, int]:
    """Return the scaler's lane count, and its clocks per beat of the learner's sample stream."""
    lane_count = ceil_div(plan.inputs_per_beat, plan.pass_clocks // plan.beats)
    return lane_count, ceil_div(plan.inputs_per_beat, lane_count)


def _get_signed_shape(values: Sequence[int]) -> Shape:
    return Shape.cast(range(min(-1, *values), max(values) + 1))


def _build_table(values: Sequence[int], index: Value, shape: Shape | None = None) -> Value:
    """Return `values[index]`, as a constant if all values are equal."""
    shape = shape or _get_signed_shape(values)
    return build_lookup(values, index, shape) if len(set(values)) > 1 else Const(values[0], shape)


class Scaler(wiring.Component):
    """Applies each input's `Affine`, time-multiplexed over a few lanes.

    Parameters:
        plan: The learner's plan.
        scaling: The ADC's format and the affine maps.

    Ports:
        codes: In. One transfer per sample. It is not buffered: `ready` rises with its last use.
        samples: Out. The learner's sample stream.
        empty: Out. No beat is in flight.

    Latency: `scaling.latency` clocks from a beat's last input to `samples.valid`.
    """

    def __init__(self, plan: LearnerPlan, scaling: Scaling) -> None:
        self._plan, self._scaling = plan, scaling
        layout = get_sample_layout(plan)
        codes = {**layout.members, "inputs": data.ArrayLayout(scaling.code, scaling.channels)}
        super().__init__(
            {
                "codes": In(stream.Signature(data.StructLayout(codes))),
                "samples": Out(stream.Signature(layout)),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, codes, samples, latency = self._plan, self.codes, self.samples, self._scaling.latency
        lane_count, step_count = get_scaler_folding(plan)
        advance = ~samples.valid | samples.ready
        slot = Counter(m, plan.beats * step_count, codes.valid & advance, "slot", reset_less=False)
        step = Counter(m, step_count, codes.valid & advance, "step", reset_less=False)
        inputs = [
            Signal(port.shape(), name="scaled", reset_less=True) for port in samples.payload.inputs
        ]

        with m.If(advance):
            valid = ShiftRegister(m, codes.valid & step.last, "valid", reset_less=False)
            in_flight = Cat(valid[stage + 1] for stage in range(latency))
            delayed_labels = add_delay(m, get_sideband(codes.payload), latency, "labels")
            slots = ShiftRegister(m, slot.value, "slot")
            output_step = add_delay(m, step.value, latency - 1, "output_step")
            last_input = plan.parameters.channels - 1
            for lane in range(lane_count):
                input_indices = [
                    min(beat * plan.inputs_per_beat + step_index * lane_count + lane, last_input)
                    for beat in range(plan.beats)
                    for step_index in range(step_count)
                ]
                value = self._build_lane(m, input_indices, slots, f"lane{lane}")
                for step_index, register in enumerate(inputs[lane::lane_count]):
                    with m.If(output_step == step_index):
                        m.d.sync += register.eq(value)
        m.d.comb += [
            codes.ready.eq(advance & slot.last),
            samples.valid.eq(in_flight[-1]),
            samples.payload.inputs.eq(Cat(inputs)),
            get_sideband(samples.payload).eq(delayed_labels),
            self.empty.eq(~in_flight.any()),
        ]
        return m

    def _build_lane(
        self, m: Module, input_indices: Sequence[int], slots: ShiftRegister, name: str
    ) -> Value:
        """Return the scaled input `input_indices[slot]`, `scaling.latency` − 1 clocks later."""
        scaling, shift = self._scaling, self._scaling.shift
        affines = [scaling.inputs[index] for index in input_indices]

        def add_constant(values: Sequence[int], stage: int, shape: Shape | None = None) -> Value:
            value = _build_table(values, slots[stage - 1], shape)
            return add_register(m, value, f"{name}_constant")

        channels = sorted({affine.channel for affine in affines})
        select = _build_table([channels.index(affine.channel) for affine in affines], slots[0])
        code = build_mux([self.codes.payload.inputs[channel] for channel in channels], select)
        code = add_register(m, code, f"{name}_code", signed(len(code) + (not scaling.code.signed)))
        gains = [scaling.gains[index] for index in input_indices]
        gain = add_constant(gains, 1, signed(scaling.gain_bits))
        stage = 1 + ceil_log2(scaling.gain_bits)
        bias = add_constant([affine.bias << shift - affine.shift for affine in affines], stage)
        total = add_register(m, build_lut_multiplier(m, code, gain, name) + bias, f"{name}_total")
        quotient, is_tie = total.shift_right(shift), ~total[:shift].any()
        value = add_register(m, Mux(is_tie, quotient & -2, quotient), f"{name}_rounded")
        low = add_constant([affine.low for affine in affines], stage + 2)
        high = add_constant([affine.high for affine in affines], stage + 2)
        return Mux(value < low, low, Mux(value > high, high, value))
