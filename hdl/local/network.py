"""The top level of a multi-layer learner: a chain of layers and the output stage."""

from functools import reduce
from operator import or_

from amaranth import Module, ResetSignal, Signal, Value
from amaranth.build import Platform
from amaranth.lib import stream, wiring

from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.local.state import LocalState
from pdelta.hdl.base.interfaces import get_feature_layout
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.hdl.frontend.registry import create_front_end
from pdelta.hdl.lib.pipeline import (
    Counter,
    add_delay,
    add_register,
    build_credit_counter,
    build_interval_timer,
)
from pdelta.hdl.local.layer import Layer
from pdelta.hdl.local.output_stage import OutputStage
from pdelta.hdl.local.plan import LocalFolding, LocalPlan
from pdelta.hdl.replay.buffer import create_replay_buffer


class LocalNetwork(LearnerPorts):
    """A multi-layer perceptron that learns by Vlachos's rule.

    There is no central sequencer: the top level only admits samples to the first layer.

    Parameters:
        parameters: The model's parameters.
        state: The power-up state, from which learning continues.
        folding: The parallelism. By default each neuron has a unit that takes one input per clock.

    The ports `samples`, `predictions` and `bus` are those of `LearnerPorts`. The latency is
    `plan.latency` when the network is idle, and may be longer when it is busy.
    """

    plan: LocalPlan

    def __init__(
        self, parameters: LocalParameters, state: LocalState, folding: LocalFolding | None = None
    ) -> None:
        plan = LocalPlan(parameters, folding or LocalFolding())
        state = LocalState.from_dict(parameters, vars(state))
        image = plan.memory_map.to_memory_image(state)
        self.layers = [Layer(plan, index, image) for index in range(len(plan.layers))]
        self._output_stage = OutputStage(plan)
        super().__init__(plan, state, create_front_end(plan), create_replay_buffer(plan, state))

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.output_stage = self._output_stage
        successors: list[Layer | OutputStage] = [*self.layers[1:], self._output_stage]
        for index, (layer, successor) in enumerate(zip(self.layers, successors, strict=True)):
            m.submodules[f"layer{index}"] = layer
            wiring.connect(m, layer.outputs, successor.inputs)
            wiring.connect(m, successor.desired_inputs, layer.desired_outputs)
        busy = self._build_busy_flag(m)
        self._admit_samples(m, busy)
        self._connect_bus(m, busy)
        return m

    def _build_busy_flag(self, m: Module) -> Value:
        """Return whether any sample is in any pipeline of the network."""
        plan, enters = self.plan, self.layers[0].inputs.metadata.valid
        tail_clocks = plan.finish_clocks - plan.layers[-1].forward_clocks - plan.prediction_clocks
        leaves = add_delay(m, self._output_stage.done, tail_clocks, "finished")
        max_count = plan.max_samples_in_flight + plan.parameters.max_delay + plan.finish_clocks
        return enters | build_credit_counter(
            m, 0, leaves, enters, "in_flight", reset_less=True, max_count=max_count
        )

    def _admit_samples(self, m: Module, busy: Value) -> None:
        """Pass the front end's samples and the flush samples to the first layer."""
        plan, output_stage, controller = self.plan, self._output_stage, self._controller
        layout, reset = get_feature_layout(plan), ResetSignal(allow_reset_less=True)
        features = stream.Signature(layout).flip().create(path=("features",))
        inputs, transfer = self.layers[0].inputs, features.valid & features.ready
        beat = Counter(
            m, plan.feature_beat_count, transfer, "beat", clear=self._drops_partial_sample()
        )
        start, enters = transfer & beat.last, inputs.metadata.valid
        # After a reset, the samples in flight finish without predictions before another enters.
        is_draining = Signal(reset_less=True)
        m.d.sync += is_draining.eq(reset | is_draining & busy)
        prediction_valid = output_stage.prediction_valid & ~is_draining
        is_allowed = self._connect_streams(
            m, features, start, prediction_valid, output_stage.prediction
        )
        starts_pass = start | controller.flush_started
        is_ready = build_interval_timer(m, starts_pass, plan.pass_clocks, "pass_timer")
        is_ready &= build_credit_counter(
            m, plan.credits[0], enters, inputs.released, "input_credits", reset_less=True
        )
        can_start = is_ready & is_allowed & ~is_draining

        started = add_register(m, start, "started")
        flush = add_register(m, controller.flush_started, "flush")
        payload = layout(add_register(m, features.payload, "payload"))
        metadata = inputs.metadata.payload
        m.d.comb += [
            features.ready.eq((~beat.last | can_start) & ~reset),
            controller.flush_started.eq(is_ready & controller.flush_valid),
            inputs.beats.valid.eq(add_register(m, transfer, "beat_valid")),
            inputs.beats.payload["values"].eq(payload.inputs),
            inputs.beats.payload.index.eq(add_register(m, beat.value, "beat_index")),
            enters.eq(started | flush),
            metadata.update.eq(payload.learn | flush),
            metadata.flush.eq(flush),
            metadata.halvings.eq(self._registers.values.halvings),
            output_stage.target_valid.eq(started),
            output_stage.target.eq(payload.target),
            output_stage.tolerance.eq(self._registers.values.tolerance),
        ]
        if plan.parameters.replay:
            m.d.comb += output_stage.is_replayed.eq(add_register(m, self._is_replaying, "replayed"))
        self._connect_registers(m, started & payload.learn)

    def _connect_bus(self, m: Module, busy: Value) -> None:
        controller, events = self._controller, self._registers.events
        read_data = reduce(or_, (layer.read_data for layer in self.layers))
        busy = self._connect_read_data(m, read_data, busy)
        granted = add_register(m, controller.hold & ~busy, "granted")
        for layer in self.layers:
            m.d.comb += [
                layer.access.address.eq(controller.address),
                layer.access.data.eq(controller.access.data),
                layer.access.write.eq(controller.access.write),
                layer.access.granted.eq(granted),
            ]
        m.d.comb += [
            events.samples.eq(self._output_stage.trained),
            events.errors.eq(self._output_stage.mispredicted),
            events.saturations.eq(self._output_stage.saturated),
        ]
