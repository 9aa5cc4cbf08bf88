"""The stage after a network's last layer."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.base.tasks import Regression
from pdelta.hdl.base.bus_map import Register
from pdelta.hdl.base.interfaces import get_prediction_layout, get_target_shape
from pdelta.hdl.lib.pipeline import (
    Counter,
    add_capture_register,
    add_delay,
    add_register,
    build_argmax,
    build_lookup,
)
from pdelta.hdl.lib.register_memory import MemorySpec, RegisterMemory
from pdelta.hdl.local.interfaces import get_desired_signature, get_forward_signature
from pdelta.hdl.local.plan import LocalPlan


def get_target_spec(plan: LocalPlan) -> MemorySpec:
    """Return the FIFO memory for the targets of the samples in the network."""
    replay_flag = [unsigned(1)] if plan.parameters.replay else []
    fields = get_target_shape(plan.parameters), *replay_flag
    return MemorySpec(fields, 1 << ceil_log2(plan.max_samples_in_flight))


class OutputStage(wiring.Component):
    """Converts the last layer's outputs into predictions, and targets into its desired outputs.

    Parameters:
        plan: The sizes and latencies.

    Ports:
        target, target_valid: Each sample's target, as the sample enters the network.
        is_replayed: With `target_valid`: the sample's prediction is not to be output.
        tolerance: The TOLERANCE register.
        inputs, desired_inputs: The last layer's outputs, and the feedback to that layer.
        prediction, prediction_valid: The prediction of each sample, except in a flush.
        done: A strobe at the time of the prediction, for every sample.
        trained, mispredicted, saturated: The strobes for SAMPLES, ERRORS and SATURATIONS.

    Latency:
        `plan.prediction_clocks` from a sample's last beat to its prediction.
    """

    def __init__(self, plan: LocalPlan) -> None:
        parameters, shape = plan.parameters, plan.shapes[-1]
        self._plan, self._shape = plan, shape
        self._is_regression = isinstance(parameters.task, Regression)
        inputs = get_forward_signature(parameters, shape.output_width, shape.output_beat_count)
        super().__init__(
            {
                "target": In(get_target_shape(parameters)),
                "target_valid": In(1),
                "is_replayed": In(1),
                "tolerance": In(plan.memory_map.registers[Register.TOLERANCE].bits),
                "inputs": In(inputs),
                "desired_inputs": Out(get_desired_signature(parameters, shape.output_width)),
                "prediction": Out(get_prediction_layout(parameters)),
                "prediction_valid": Out(1),
                "done": Out(1),
                "trained": Out(1),
                "mispredicted": Out(1),
                "saturated": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        parameters, metadata = self._plan.parameters, self.inputs.metadata

        def build_strobe(flag: Value | int, name: str) -> Value:
            return add_delay(m, metadata.valid & flag, self._plan.prediction_clocks, name)

        update = build_strobe(metadata.payload.update, "update")
        valid = build_strobe(~metadata.payload.flush, "valid")
        prediction, vote = self._build_prediction(m)
        target, *replay_flag = self._build_target_fifo(m, valid)
        if parameters.decision_directed:
            target = Mux(target == parameters.own_decision, prediction, target)
        trained = add_register(m, update & valid, "trained")
        if self._is_regression:
            error = add_register(m, prediction - target, "error")
            is_error = (error > self.tolerance) | (error < -self.tolerance)
        else:
            is_error = add_register(m, prediction != target, "is_error")
        m.d.comb += [
            self.prediction.value.eq(prediction),
            self.prediction.vote.eq(vote),
            self.prediction_valid.eq(valid & ~Cat(replay_flag).any()),
            self.done.eq(build_strobe(1, "done")),
            self.trained.eq(trained),
            self.mispredicted.eq(trained & is_error),
            self.saturated.eq(build_strobe(metadata.payload.saturated, "saturated")),
        ]
        has_target = add_capture_register(m, update, valid, "has_target")
        target = add_capture_register(m, update, target, "update_target")
        self._send_desired_outputs(m, update, has_target, target)
        return m

    def _build_target_fifo(self, m: Module, dequeue: Value) -> list[Signal]:
        """Return the entry of the oldest sample that has no prediction yet."""
        spec = get_target_spec(self._plan)
        memory = RegisterMemory(self._plan.folding, spec, self._plan.block_ram_latency)
        m.submodules.targets = memory
        write_pointer = Counter(m, spec.depth, self.target_valid, "write_pointer")
        m.d.comb += [
            memory.write_address.eq(write_pointer.value),
            memory.write_enable.eq(self.target_valid),
            Cat(memory.write_data).eq(Cat(self.target, self.is_replayed)),
            memory.read_address.eq(Counter(m, spec.depth, dequeue, "read_pointer").value),
        ]
        return memory.read_data

    def _get_neuron_indices(self, beat_index: Value) -> list[Value]:
        """Return the index of the neuron in each lane of a beat."""
        width = self._shape.output_width
        indices = range(self._shape.output_beat_count * width)
        return [build_lookup(indices[lane::width], beat_index, indices) for lane in range(width)]

    def _build_prediction(self, m: Module) -> tuple[Value, Value]:
        """Return the prediction and the largest output."""
        parameters, shape, beats = self._plan.parameters, self._shape, self.inputs.beats
        outputs, beat_index = list(beats.payload["values"]), beats.payload.index
        if shape.neurons == 1:
            vote = add_register(m, outputs[0], "vote")
            return vote if self._is_regression else ~vote[-1], vote
        is_last_beat = beat_index == shape.output_beat_count - 1
        for lane in range(shape.last_beat_width, shape.output_width):  # Padding gets the minimum.
            outputs[lane] = Mux(is_last_beat, parameters.constant_input, outputs[lane])
        entries = list(zip(self._get_neuron_indices(beat_index), outputs, strict=True))
        index, output = build_argmax(m, entries, "candidate")
        stage = self._plan.prediction_clocks - 1
        is_valid = add_delay(m, beats.valid, stage, "candidate_valid")
        is_first_beat = add_delay(m, beat_index == 0, stage, "first_beat")
        best_index = Signal(range(parameters.classes), reset_less=True)
        best_output = Signal(signed(parameters.input_bits), reset_less=True)
        with m.If(is_valid & (is_first_beat | (output > best_output))):
            m.d.sync += [best_index.eq(index), best_output.eq(output)]
        return best_index, best_output

    def _send_desired_outputs(
        self, m: Module, start: Value, has_target: Value, target: Value
    ) -> None:
        """Send the beats that encode `target` or, in a flush, zeros."""
        parameters, shape, port = self._plan.parameters, self._shape, self.desired_inputs
        busy = Signal(reset_less=True)
        beat = Counter(m, shape.output_beat_count, busy, "beat")
        m.d.sync += busy.eq(start | busy & ~beat.last)
        m.d.comb += port.valid.eq(add_register(m, busy, "desired_valid"))
        # A single output represents class 1.
        classes = self._get_neuron_indices(beat.value) if shape.neurons > 1 else [Const(1)]
        for lane, (field, class_index) in enumerate(zip(port.payload, classes, strict=True)):
            desired, limit = target, parameters.full_target
            if not self._is_regression:
                desired = Mux(target == class_index, limit, -limit)
            desired = add_register(m, Mux(has_target, desired, 0), f"desired{lane}")
            m.d.comb += field.eq(desired.shift_left(parameters.error_shift))
