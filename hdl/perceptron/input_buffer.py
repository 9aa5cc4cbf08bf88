"""The buffer between the feature stream and the cores."""

from amaranth import Cat, Module, Mux, ResetSignal, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from pdelta.hdl.base.interfaces import get_feature_layout, get_target_shape
from pdelta.hdl.lib.pipeline import Counter, add_capture_register, add_register
from pdelta.hdl.lib.register_memory import RegisterMemory
from pdelta.hdl.perceptron.plan import Plan
from pdelta.hdl.perceptron.slot import SlotPipeline, get_slot_signature


class InputBuffer(wiring.Component):
    """Receives samples, appends the constant input, and presents each chunk to its slot.

    Parameters:
        plan: The sizes and stages.

    Ports:
        samples: The feature stream. A sample's last beat is accepted only while `can_start` is
            high, and the earlier beats at any time.
        can_start, start: The condition for starting a pass, and the strobe that starts one.
        restart: Drops a partly received sample.
        slot: The sequencer's control signals, at stage 0.
        inputs: The slot's chunk, at the weight stage. It is zero in a flush.
        target: The sample's target, stable from stage 0 to the end of the pass.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {
                "samples": In(stream.Signature(get_feature_layout(plan))),
                "can_start": In(1),
                "start": Out(1),
                "restart": In(1),
                "slot": In(get_slot_signature(plan)),
                "inputs": Out(signed(plan.parameters.input_bits)).array(plan.folding.lanes),
                "target": Out(get_target_shape(plan.parameters)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, samples = self._plan, self.samples
        pipeline, transfer = SlotPipeline(m, plan, self.slot), samples.valid & samples.ready
        beat = Counter(m, plan.feature_beat_count, transfer, "beat", clear=self.restart)
        target = self._capture_last_beat(m, samples.payload.target, "target")
        m.d.comb += [
            samples.ready.eq((~beat.last | self.can_start) & ~ResetSignal(allow_reset_less=True)),
            self.start.eq(transfer & beat.last),
            self.target.eq(Mux(self.slot.flush, 0, target)),
        ]

        stage = plan.weight_stage - 1
        if plan.feature_beat_count == 1:
            chunk = [
                pipeline.add_delay(self._capture_last_beat(m, value, "feature"), stage, "feature")
                for value in samples.payload.inputs
            ]
        else:
            chunk = self._build_sample_buffer(m, pipeline, beat.value)
        constant_lane = plan.parameters.features % plan.folding.lanes
        for lane, port in enumerate(self.inputs):
            value = chunk[lane] if lane < len(chunk) else 0
            if lane >= constant_lane:
                constant = plan.parameters.constant_input if lane == constant_lane else 0
                value = Mux(pipeline.last_chunk[stage], constant, value)
            value = Mux(pipeline.flush[stage], 0, value)
            m.d.comb += port.eq(add_register(m, value, f"input{lane}", port.shape()))
        return m

    def _capture_last_beat(self, m: Module, field: Value, name: str) -> Value:
        """Hold a `field` of the sample's last beat for the duration of its pass."""
        enable = self.can_start if self._plan.pass_clocks > 1 else 1
        return add_capture_register(m, enable, field, name)

    def _build_sample_buffer(self, m: Module, pipeline: SlotPipeline, beat: Value) -> list[Signal]:
        """Store each beat, and return the slot's chunk one clock before the weight stage."""
        plan, latency = self._plan, self._plan.dequeue_stage
        m.submodules.buffer = buffer = RegisterMemory(
            plan.folding, plan.memory_map.sample_buffer, latency
        )
        write_index = Counter(m, plan.sample_buffer_count, self.start, "write_index").value
        stage = plan.weight_stage - 1 - latency
        read_index = pipeline.add_delay((write_index - 1)[: len(write_index)], stage, "read_index")
        m.d.comb += [
            buffer.write_address.eq(Cat(write_index, beat)),
            buffer.write_enable.eq(self.samples.valid),
            Cat(buffer.write_data).eq(self.samples.payload.inputs),
            buffer.read_address.eq(Cat(read_index, pipeline.chunk[stage])),
        ]
        return buffer.read_data
