"""The modified neuron of the paper's Figure 2."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.lib.arithmetic import add_rounded, saturate, shift_with_rounding_bit
from pdelta.hdl.lib.multiplier import build_multiplier
from pdelta.hdl.lib.pipeline import (
    add_capture_register,
    add_delay,
    add_register,
    add_replica,
    build_accumulator,
    build_adder_tree,
    build_mux,
)
from pdelta.hdl.lib.register_memory import MemorySpec, RegisterMemory
from pdelta.hdl.local.plan import LayerPlan, MultiplierRole


def build_product(
    m: Module, plan: LayerPlan, role: MultiplierRole, index: int, a: Value, b: Value
) -> Value:
    """Return `a` × `b` from the layer's multiplier `index` of `role`, after the role's latency."""
    name, uses_dsp = f"{role.name.lower()}{index}", index < plan.dsps[role]
    product, latency = build_multiplier(m, a, b, uses_dsp, plan.folding.lut_ram, name)
    return add_delay(m, product, plan.get_product_latency(role) - latency, name)


def _get_control_layout(plan: LayerPlan) -> data.StructLayout:
    flags = ("load_step", "load_gradient", "restart_dot", "dot_valid", "write", "bus_write")
    addresses = {"slot": ceil_log2(plan.shape.slot_count), "lane": ceil_log2(plan.shape.lanes)}
    return data.StructLayout(dict.fromkeys(flags, 1) | addresses)


def get_shared_signature(plan: LayerPlan) -> wiring.Signature:
    """Return the inputs that all units of a layer share. `control` leads its use by one clock."""
    values = Out(signed(plan.parameters.input_bits)).array(plan.shape.lanes)
    return wiring.Signature(
        {
            "pending_inputs": values,  # At the pending stage.
            "inputs": values,  # At the weight stage.
            "control": Out(_get_control_layout(plan)),
            "write_data": Out(signed(plan.parameters.weight_bits)),
        }
    )


class Neuron(wiring.Component):
    """One unit, which reads each weight once per pass and uses it three times.

    The uses are the new sample's dot product, the errors of the oldest pending sample's inputs, and
    that sample's weight update.

    Parameters:
        plan: The layer's sizes and stages.
        unit_index: The index of this unit in its layer.
        init: The power-up weights, as [slot, lane].

    Ports:
        shared: The inputs and control signals of all units.
        step, gradient: Those of the oldest pending sample; `shared.control` loads them.
        dot, dot_valid: The new sample's dot product, at the dot stage.
        errors: Gradient × weight for each lane, after the BACKWARD latency from the weight stage.
        saturated: A strobe, one clock after a saturated weight was written.
        selected, read_data: Bus access to the weights. `read_data` is 0 unless `selected`.

    Attributes:
        weights, control: The memory of each lane and the registered control signals, which the
            scoreboard observes.
    """

    def __init__(self, plan: LayerPlan, unit_index: int, init: NDArray) -> None:
        parameters, shape = plan.parameters, plan.shape
        self._plan, self._unit_index = plan, unit_index
        spec = MemorySpec((signed(parameters.weight_bits),), shape.slot_count)
        self.weights = [
            RegisterMemory(plan.folding, spec, plan.read_latency, lane[:, None]) for lane in init.T
        ]
        self.control = Signal(_get_control_layout(plan))
        error_bits = sum(plan.get_operand_bits(MultiplierRole.BACKWARD))
        super().__init__(
            {
                "shared": In(get_shared_signature(plan)),
                "step": In(signed(plan.get_operand_bits(MultiplierRole.DELTA)[0])),
                "gradient": In(signed(parameters.gradient_bits)),
                "dot": Out(signed(parameters.dot_bits(shape.inputs))),
                "dot_valid": Out(1),
                "errors": Out(signed(error_bits)).array(shape.input_width),
                "saturated": Out(1),
                "selected": In(1),
                "read_data": Out(parameters.weight_bits),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, shared, control = self._plan, self.shared, self.control
        # An ECP5's DSP blocks are far apart, so each unit there has its own control register.
        add_control_register = add_replica if plan.folding.lut_ram else add_register
        m.d.comb += control.eq(add_control_register(m, shared.control.as_value(), "control"))
        selected = add_register(m, self.selected, "selected")
        write_address = add_delay(m, control.slot, plan.read_latency + 1, "write_address")
        step = add_capture_register(m, control.load_step, self.step, "step")
        gradient = add_capture_register(m, control.load_gradient, self.gradient, "gradient")
        products, saturation_flags = [], []
        for lane, memory in enumerate(self.weights):
            m.submodules[f"weights{lane}"] = memory
            m.d.comb += [
                memory.read_address.eq(control.slot),
                memory.write_address.eq(write_address),
            ]
            weight = memory.read_data[0][-plan.parameters.product_bits :].as_signed()
            new_input, pending_input = shared.inputs[lane], shared.pending_inputs[lane]
            products.append(self._multiply(m, MultiplierRole.DOT, lane, weight, new_input))
            delta = self._multiply(m, MultiplierRole.DELTA, lane, step, pending_input)
            saturation_flags.append(self._update_weight(m, lane, delta, selected))
            if plan.index > 0 and lane < plan.shape.input_width:
                error = self._multiply(m, MultiplierRole.BACKWARD, lane, gradient, weight)
                m.d.comb += self.errors[lane].eq(error)
        chunk_sum = build_adder_tree(m, products, "sum")
        dot = build_accumulator(m, chunk_sum, control.restart_dot, 1, self.dot.shape(), "dot")
        has_saturated = Cat(saturation_flags).any() & control.write
        word = build_mux([memory.read_data[0] for memory in self.weights], control.lane)
        word = add_register(m, Mux(selected, word, 0), "read_data", len(self.read_data))
        m.d.comb += [
            self.dot.eq(dot),
            self.dot_valid.eq(control.dot_valid),
            self.saturated.eq(add_register(m, has_saturated, "saturated")),
            self.read_data.eq(word),
        ]
        return m

    def _multiply(self, m: Module, role: MultiplierRole, lane: int, a: Value, b: Value) -> Value:
        """Return `a` × `b`. A lane past the input width carries only the constant `b` = −1."""
        plan, width = self._plan, self._plan.shape.input_width
        if lane < width:
            return build_product(m, plan, role, self._unit_index * width + lane, a, b)
        negated = add_delay(m, -a, plan.get_product_latency(role), f"constant_{role.name.lower()}")
        return negated.shift_left(plan.parameters.input_fraction)

    def _update_weight(self, m: Module, lane: int, delta: Value, selected: Value) -> Value:
        """Write back the lane's weight plus `delta`, and return whether the sum saturated."""
        control, memory = self.control, self.weights[lane]
        (weight,) = memory.read_data
        addend = shift_with_rounding_bit(delta, self._plan.parameters.delta_shift)
        addend_shape = signed(max(len(addend), len(weight) + 1) + 1)
        addend = add_register(m, addend, f"addend{lane}", addend_shape)
        total = add_register(m, add_rounded(weight, addend), f"weight_sum{lane}")
        new_weight, is_saturated = saturate(total, len(weight))
        is_addressed = selected & (control.lane == lane)
        bus_write = add_register(m, control.bus_write & is_addressed, f"bus_write{lane}")
        m.d.comb += [
            memory.write_data[0].eq(Mux(bus_write, self.shared.write_data, new_weight)),
            memory.write_enable.eq(control.write | bus_write),
        ]
        return is_saturated
