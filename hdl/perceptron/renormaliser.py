"""A core's renormaliser, which keeps the weight vector near unit length."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.parameters import SCALE_SHIFTS
from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.base.interfaces import get_access_signature
from pdelta.hdl.lib.overflow import OverflowSignals
from pdelta.hdl.lib.pipeline import (
    add_register,
    add_replica,
    build_adder_tree,
    build_mux,
    build_mux_tree,
)
from pdelta.hdl.lib.register_memory import RegisterMemory, connect_bus_port
from pdelta.hdl.lib.rom import build_rom
from pdelta.hdl.perceptron.memory_map import Region
from pdelta.hdl.perceptron.plan import Plan
from pdelta.hdl.perceptron.slot import SlotPipeline, get_slot_signature


def build_correction(
    m: Module,
    weight: Value,
    scale: Sequence[Value],
    bits: int,
    overflows: OverflowSignals,
    name: str,
) -> Value:
    """Return ±`weight` · 2⁻ᵏ rounded to nearest, two clocks later. `scale` is `SCALE_FIELDS`."""
    is_active, shrinks, shift = scale
    shifted = weight.shift_right(SCALE_SHIFTS[0] - 1) >> shift
    doubled = Mux(is_active, Mux(shrinks, ~shifted, shifted), 0)
    doubled = overflows.add_checked_register(m, "weight", doubled, name, signed(bits))
    rounded = (doubled + 1).shift_right(1)
    return overflows.add_checked_register(m, "weight", rounded, name, signed(bits))


def compute_next_scale(norm_error: Value, fraction_bits: int) -> list[Value]:
    """Return the `SCALE_FIELDS` for a sum of squares of 1 + `norm_error`."""
    is_negative = norm_error[-1]
    magnitude = norm_error[:-1] ^ is_negative.replicate(len(norm_error) - 1)
    requests = [magnitude[fraction_bits + 1 - SCALE_SHIFTS[0] :].any()]
    requests += [magnitude[fraction_bits + 1 - shift] for shift in SCALE_SHIFTS[1:]]
    shift_index: Value = Const(0)
    for index, request in reversed(list(enumerate(requests))):  # A priority encoder.
        shift_index = Mux(request, index, shift_index)
    return [Cat(requests).any(), ~is_negative, shift_index]


class Renormaliser(wiring.Component):
    """Scales R = `sweep_weights` weights per training sample, and sums their new squares.

    The corrections are applied with that sample's update, and the sum sets the scale of the next
    sweep. It takes R shifters and R tables of squares, whatever the number of weights.

    Parameters:
        plan: The sizes and stages.
        scales, squares: The power-up contents of SCALES and SQUARES.

    Ports:
        slot: The sequencer's control signals, at stage 0.
        weights: The slot's weights, at the weight stage.
        corrections: The amounts to add to the R weights, two stages after the select stage.
        access, read_data: Bus access to SCALES and SQUARES, and read access to WEIGHTS.

    Attributes:
        norm_errors: The SQUARES memory, which holds each running sum of squares minus one.
        square_sum: The sum of the R squares, at the square stage.
        overflows: The signals "weight", for the corrections, and "squares".
    """

    def __init__(self, plan: Plan, scales: NDArray, squares: NDArray) -> None:
        parameters, memories = plan.parameters, plan.memory_map.memories
        self._plan, self._read_latency = plan, plan.get_read_latency(plan.group_count)
        self._scales, self.norm_errors = (
            RegisterMemory(
                plan.folding, memories[region], self._read_latency, init, has_bus_port=True
            )
            for region, init in ((Region.SCALES, scales), (Region.SQUARES, squares))
        )
        self._magnitude_bits = parameters.square_fraction + 1
        self.square_sum = Signal(2 * self._magnitude_bits + ceil_log2(parameters.sweep_weights))
        self.overflows = OverflowSignals()
        super().__init__(
            {
                "slot": In(get_slot_signature(plan)),
                "weights": In(signed(parameters.weight_bits)).array(plan.folding.lanes),
                "corrections": Out(signed(plan.correction_bits)).array(parameters.sweep_weights),
                "access": In(get_access_signature(plan)),
                "read_data": Out(BUS_BITS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.scales, m.submodules.norm_errors = self._scales, self.norm_errors
        plan, pipeline = self._plan, SlotPipeline(m, self._plan, self.slot)
        weights = [self._select_weight(m, pipeline, i) for i in range(len(self.corrections))]
        squares, scale = [], self._scales.read_data
        for index, weight in enumerate(weights):
            correction = build_correction(
                m, weight, scale, plan.correction_bits, self.overflows, f"correction{index}"
            )
            m.d.comb += self.corrections[index].eq(correction)
            scaled = pipeline.add_delay(weight, 2, f"selected{index}") + correction
            scaled = add_register(m, scaled, f"scaled{index}")
            squares.append(self._build_square(m, platform, scaled, f"square{index}"))
        m.d.comb += self.square_sum.eq(build_adder_tree(m, squares, "squares"))
        self._update_scale(m, pipeline, self._accumulate_squares(m, pipeline))
        self._connect_bus(m, weights[0])
        return m

    def _select_weight(self, m: Module, pipeline: SlotPipeline, index: int) -> Value:
        """Return one weight to scale. With no hit it is zero, which has no correction or square."""
        plan, name = self._plan, f"selected{index}"
        selected = Signal(signed(plan.parameters.weight_bits), name=name, reset_less=True)
        lane = add_replica(m, pipeline.get_lane(index)[plan.weight_stage - 1], f"lane{index}")
        weight = build_mux_tree(m, self.weights, lane, name)
        hit = pipeline.get_hit(index)[plan.select_stage - 1]
        with m.If(hit | pipeline.first_chunk[plan.select_stage - 1]):
            m.d.sync += selected.eq(Mux(hit, weight, 0))
        return selected

    def _build_square(
        self, m: Module, platform: Platform | None, weight: Value, name: str
    ) -> Value:
        """Look the square up in block RAM, which is less scarce than LUTs and DSP blocks."""
        bits, weight_bits = self._magnitude_bits, self._plan.parameters.weight_bits
        magnitude = weight ^ weight[-1].replicate(len(weight))
        top_bits = magnitude[weight_bits - 1 - bits : weight_bits]
        address = add_register(m, top_bits[:bits] | top_bits[bits].replicate(bits), name)
        half_squares = [i * (i + 1) // 2 for i in range(1 << bits)]
        latency = self._plan.block_ram_latency
        half_square = build_rom(m, platform, half_squares, 2 * bits - 1, address, latency, name)
        return half_square.shift_left(1)

    def _accumulate_squares(self, m: Module, pipeline: SlotPipeline) -> Value:
        """Add `square_sum` to the logical core's running sum, and return the result."""
        plan, memory, stage = self._plan, self.norm_errors, self._plan.square_stage
        exact = memory.read_data[0] + self.square_sum
        norm_error = exact[: plan.norm_error_bits].as_signed()
        self.overflows.check_range("squares", exact, norm_error.shape(), memory.write_enable)
        enable = self.slot.learn & self.slot.last_chunk
        minus_one = -1 << 2 * plan.parameters.square_fraction
        m.d.comb += [
            memory.read_address.eq(pipeline.group[stage - self._read_latency]),
            memory.write_address.eq(pipeline.group[stage]),
            memory.write_enable.eq(pipeline.build_write_enable(enable, stage, "accumulate")),
            memory.write_data[0].eq(Mux(pipeline.ends_sweep[stage], minus_one, norm_error)),
        ]
        return norm_error

    def _update_scale(self, m: Module, pipeline: SlotPipeline, norm_error: Value) -> None:
        """At the end of a sweep, derive the next sweep's scale from `norm_error`."""
        plan, memory, stage = self._plan, self._scales, self._plan.scale_stage
        norm_error = add_register(m, norm_error, "norm_error")
        scale = compute_next_scale(norm_error, 2 * plan.parameters.square_fraction)
        write_enable = pipeline.build_write_enable(self.slot.ends_sweep, stage, "ends_sweep")
        m.d.comb += [
            memory.read_address.eq(pipeline.group[plan.select_stage - self._read_latency]),
            memory.write_address.eq(pipeline.group[stage]),
            memory.write_enable.eq(write_enable),
        ]
        for field, value in zip(memory.write_data, scale, strict=True):
            m.d.comb += field.eq(add_register(m, value, "next_scale"))

    def _connect_bus(self, m: Module, weight: Value) -> None:
        # The read data of REGISTERS is unused, and repeating the weight there costs no logic.
        access, words = self.access, {Region.REGISTERS: weight, Region.WEIGHTS: weight}
        for region, memory in ((Region.SCALES, self._scales), (Region.SQUARES, self.norm_errors)):
            name = f"write_{region.name.lower()}"
            write_enable = add_register(m, access.write & (access.region == region), name)
            words[region] = connect_bus_port(m, memory, write_enable, access.part, access.data)
        m.d.comb += self.read_data.eq(build_mux(list(words.values()), access.region))
