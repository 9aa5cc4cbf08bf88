"""One autonomous layer, which communicates only with its two neighbours."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from pdelta.hdl.base.bus_map import BUS_BITS, MemoryImage
from pdelta.hdl.lib.arithmetic import saturate
from pdelta.hdl.lib.pipeline import (
    Counter,
    ShiftRegister,
    add_capture_register,
    add_delay,
    add_register,
    build_adder_tree,
    build_credit_counter,
    build_interval_timer,
    build_or_tree,
    build_sticky_flag,
)
from pdelta.hdl.lib.register_memory import MemorySpec, RegisterMemory
from pdelta.hdl.local.activation import (
    build_activation,
    build_gradient,
    build_serialiser,
    build_step,
)
from pdelta.hdl.local.interfaces import (
    get_desired_signature,
    get_forward_signature,
    get_layer_access_signature,
)
from pdelta.hdl.local.memory_map import PENDING_MEMORIES, LayerMemory, get_region
from pdelta.hdl.local.neuron import Neuron, get_shared_signature
from pdelta.hdl.local.plan import STEP_CLOCKS, LayerPlan, LocalPlan, MultiplierRole
from pdelta.hdl.local.sequencing import PassCounter, delay_stable_value
from pdelta.hdl.local.storage import RingBuffer, SampleBuffer


def get_partial_sum_spec(plan: LayerPlan) -> MemorySpec:
    """Return the memory that accumulates the errors of the layer's inputs over its groups."""
    total = signed(plan.parameters.error_sum_bits(plan.shape.neurons))
    return MemorySpec((total,) * plan.shape.input_width, plan.shape.input_beat_count)


class Layer(wiring.Component):
    """Computes each sample's outputs and, with a training sample, learns from the oldest pending.

    A pass starts as soon as the layer has a sample, the desired outputs of its oldest pending
    sample, and a credit for its outputs. No stall can therefore change a result.

    Parameters:
        network_plan: The sizes and stages of all layers.
        index: The index of this layer, from the input.
        image: The power-up contents of the network's memories.

    Ports:
        inputs, outputs: The samples from the previous layer and to the next.
        desired_outputs, desired_inputs: The feedback from the next layer and to the previous.
        start: A strobe at the start of each pass.
        access, read_data: Bus access. `read_data` is 0 unless this layer is addressed.

    Latency:
        From `start`, `plan.forward_clocks` to the last beat of `outputs`, and
        `plan.backward_clocks` to that of `desired_inputs`.
    """

    def __init__(self, network_plan: LocalPlan, index: int, image: MemoryImage) -> None:
        self.plan = plan = network_plan.layers[index]
        parameters, shape, memory_map = plan.parameters, plan.shape, network_plan.memory_map
        is_last = index == len(network_plan.layers) - 1
        self._output_credits = None if is_last else network_plan.credits[index + 1]
        self._buffer = SampleBuffer(plan, network_plan.buffer_depths[index])
        self._shared = get_shared_signature(plan).create(path=("shared",))
        self._weight_region = get_region(index, LayerMemory.WEIGHTS)
        self.neurons = [Neuron(plan, *unit) for unit in enumerate(image[self._weight_region])]
        regions = [get_region(index, memory) for memory in PENDING_MEMORIES]
        levels = (plan.delay, plan.delay, plan.initial_desired_count)
        self._pending_inputs, self._pending_outputs, self._pending_desired = (
            RingBuffer(plan, memory_map, region, image[region][0], level)
            for region, level in zip(regions, levels, strict=True)
        )
        inputs = get_forward_signature(parameters, shape.input_width, shape.input_beat_count)
        outputs = get_forward_signature(parameters, shape.output_width, shape.output_beat_count)
        super().__init__(
            {
                "inputs": In(inputs),
                "outputs": Out(outputs),
                "desired_outputs": In(get_desired_signature(parameters, shape.output_width)),
                "desired_inputs": Out(get_desired_signature(parameters, shape.input_width)),
                "start": Out(1),
                "access": In(get_layer_access_signature(memory_map.layout)),
                "read_data": Out(BUS_BITS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, shape = self.plan, self.plan.shape
        m.submodules.buffer = self._buffer
        m.submodules.pending_inputs = self._pending_inputs
        m.submodules.pending_outputs = self._pending_outputs
        m.submodules.pending_desired = self._pending_desired
        for index, neuron in enumerate(self.neurons):
            m.submodules[f"neuron{index}"] = neuron
            wiring.connect(m, self._shared, neuron.shared)
        wiring.connect(m, wiring.flipped(self.inputs), self._buffer.inputs)

        metadata = self._start_pass(m)
        self._compute_gradients(m, PassCounter(m, shape, self.start, "gradient"), metadata)
        start, metadata = delay_stable_value(
            m, self.start, metadata, plan.gradient_lead_clocks, shape.pass_clocks, "metadata"
        )
        counter = PassCounter(m, shape, start, "weight")
        self._drive_neuron_inputs(m, counter, metadata)
        self._drive_weight_addresses(m, counter)
        if plan.index > 0:
            self._propagate_errors(m, counter, metadata)
        self._compute_outputs(m, platform, counter, metadata)
        return m

    def _start_pass(self, m: Module) -> data.View:
        """Start a pass once all its preconditions hold, and return its sample's metadata."""
        plan, buffer, desired = self.plan, self._buffer, self._pending_desired
        can_start, consumes_desired = Signal(), self.start & buffer.next_metadata.update

        def has_credit(count: int, acquire: Value, release: Value, name: str) -> Value:
            return build_credit_counter(m, count, acquire, release, name, reset_less=True)

        conditions = [
            build_interval_timer(m, can_start, plan.shape.pass_clocks, "pass_timer"),
            buffer.valid,
            has_credit(
                plan.initial_desired_count, consumes_desired, desired.row_complete, "desired_level"
            ),
        ]
        if self._output_credits is not None:
            conditions.append(
                has_credit(self._output_credits, self.start, self.outputs.released, "credits")
            )
        m.d.comb += [
            can_start.eq(Cat(conditions).all()),
            self.start.eq(add_register(m, can_start, "started")),
            buffer.dequeue.eq(self.start),
            desired.write.eq(self.desired_outputs.valid),
            Cat(desired.newest).eq(self.desired_outputs.payload),
        ]
        return add_capture_register(m, self.start, buffer.next_metadata, "metadata")

    def _compute_gradients(self, m: Module, counter: PassCounter, metadata: data.View) -> None:
        """Compute a beat per clock into shift registers, from which all units load at once."""
        plan, shape = self.plan, self.plan.shape
        outputs, desired = self._pending_outputs, self._pending_desired
        read = counter.add_flag(counter.has_output_beat() & metadata.update, "read")
        last_beat = counter.add_flag(counter.is_last_output_beat() & metadata.update, "last_beat")
        for ring in (outputs, desired):
            m.d.comb += [ring.read.eq(read[0]), ring.retire.eq(last_beat[0])]
        step_clock = plan.read_latency + plan.get_product_latency(MultiplierRole.GRADIENT) + 4
        _, halvings = delay_stable_value(
            m, self.start, metadata.halvings, step_clock, shape.pass_clocks, "halvings"
        )
        gradient_delay = STEP_CLOCKS + plan.weight_stage - plan.pending_stage
        for lane in range(shape.output_width):
            is_valid = read[plan.read_latency]
            if lane >= shape.last_beat_width:
                is_valid &= ~last_beat[plan.read_latency]
            gradient = build_gradient(
                m, plan, lane, outputs.oldest[lane], desired.oldest[lane], is_valid
            )
            step = build_step(m, plan.parameters, gradient, halvings, f"step{lane}")
            gradients = ShiftRegister(m, gradient, f"gradient{lane}")
            steps = ShiftRegister(m, step, f"step{lane}")
            for beat, neuron in enumerate(self.neurons[lane :: shape.output_width]):
                age = shape.beats_per_group - 1 - beat
                m.d.comb += [
                    neuron.step.eq(steps[age]),
                    neuron.gradient.eq(gradients[age + gradient_delay]),
                ]

    def _drive_neuron_inputs(self, m: Module, counter: PassCounter, metadata: data.View) -> None:
        """Give all units the oldest pending inputs and the new inputs, which then replace them."""
        plan, shape, shared = self.plan, self.plan.shape, self._shared
        buffer, ring, is_last_group = self._buffer, self._pending_inputs, counter.group.last
        is_last_chunk = counter.is_at(shape.chunk_count - 1)
        first_chunk = counter.add_flag(counter.is_at(0), "first_chunk")
        last_chunk = counter.add_flag(is_last_chunk, "last_chunk")
        last_slot = counter.add_flag(is_last_chunk & is_last_group, "last_slot")
        read = counter.add_flag(counter.is_before(shape.input_beat_count), "read")
        flush = counter.add_flag(metadata.flush, "flush")
        replace = counter.add_flag(metadata.update & is_last_group, "replace")
        enqueue = read[plan.weight_stage - 1] & replace[plan.weight_stage - 1]
        m.d.comb += [
            ring.read.eq(read[0]),
            ring.retire.eq(last_slot[0] & replace[0]),
            ring.write.eq(add_register(m, enqueue, "enqueue_inputs")),
            Cat(ring.newest).eq(Cat(shared.inputs)),
            buffer.read.eq(read[plan.buffer_stage]),
            buffer.release.eq(last_slot[plan.buffer_stage]),
            buffer.is_flush.eq(flush[plan.buffer_stage]),
            shared.control.load_step.eq(first_chunk[plan.pending_stage - 2]),
            shared.control.load_gradient.eq(first_chunk[plan.weight_stage - 2]),
            shared.control.restart_dot.eq(first_chunk[plan.dot_stage - 2]),
            shared.control.dot_valid.eq(last_chunk[plan.dot_stage - 1]),
        ]
        new_inputs = [Mux(flush[plan.weight_stage - 1], 0, value) for value in buffer.values]
        constant_lane = (shape.inputs - 1) % shape.lanes
        for values, ports, stage in (
            (ring.oldest, shared.pending_inputs, plan.pending_stage),
            (new_inputs, shared.inputs, plan.weight_stage),
        ):
            for lane, port in enumerate(ports):
                value = values[lane] if lane < len(values) else 0
                if lane >= constant_lane:
                    constant = plan.parameters.constant_input if lane == constant_lane else 0
                    value = Mux(last_chunk[stage - 1], constant, value)
                m.d.comb += port.eq(add_register(m, value, f"input{lane}_s{stage}", port.shape()))

    def _drive_weight_addresses(self, m: Module, counter: PassCounter) -> None:
        """Address the weights for a pass or, between passes, for the bus, and collect read data."""
        plan, shape, shared, control = (
            self.plan,
            self.plan.shape,
            self._shared,
            self._shared.control,
        )
        access, address = self.access, self.access.address
        active = counter.add_flag(counter.is_before(shape.chunk_count), "active")
        is_addressed = access.granted & (address.region == self._weight_region)
        selected = add_register(m, is_addressed, "selected")
        next_slot = active[plan.weight_stage - plan.read_latency - 2]
        slot = Counter(m, shape.slot_count, next_slot, "slot").value
        unit_index = add_register(m, address.core, "unit_index")
        m.d.comb += [
            control.slot.eq(add_register(m, Mux(selected, address.index, slot), "slot", len(slot))),
            control.lane.eq(add_register(m, address.part, "lane")),
            control.write.eq(active[plan.weight_stage]),
            control.bus_write.eq(add_register(m, access.write & selected, "bus_write")),
            shared.write_data.eq(add_register(m, access.data, "bus_data", len(shared.write_data))),
        ]
        for index, neuron in enumerate(self.neurons):
            is_selected = selected & (unit_index == index)
            m.d.comb += neuron.selected.eq(add_register(m, is_selected, f"selected{index}"))
        weights = [neuron.read_data for neuron in self.neurons]
        read_data = build_or_tree(m, weights, "weight").as_signed()
        for ring in (self._pending_inputs, self._pending_outputs, self._pending_desired):
            wiring.connect(m, wiring.flipped(self.access), ring.access)
            read_data |= ring.read_data
        m.d.comb += self.read_data.eq(add_register(m, read_data, "read_data"))

    def _propagate_errors(self, m: Module, counter: PassCounter, metadata: data.View) -> None:
        """Equations 4, 11 and 13: a desired input is the pending input plus all neurons' errors."""
        plan, parameters, shape = self.plan, self.plan.parameters, self.plan.shape
        stage, spec = plan.error_sum_stage, get_partial_sum_spec(plan)
        has_beat = counter.is_before(shape.input_beat_count)
        if shape.group_count > 1:
            partial_sums = RegisterMemory(plan.folding, spec, plan.read_latency)
            m.submodules.partial_sums = partial_sums
            accumulate = counter.add_flag(has_beat, "accumulate")
            first_group = counter.add_flag(counter.group.first, "first_group")
            next_beat = accumulate[stage - plan.read_latency]
            beat = Counter(m, shape.input_beat_count, next_beat, "beat").value
            m.d.comb += [
                partial_sums.read_address.eq(beat),
                partial_sums.write_address.eq(add_delay(m, beat, plan.read_latency + 1, "beat")),
                partial_sums.write_enable.eq(accumulate[stage + 1]),
            ]
        half_lsb = Const(
            1 << parameters.backward_shift - 1, parameters.backward_shift + parameters.error_shift
        )
        for lane, port in enumerate(self.desired_inputs.payload):
            value = self._shared.pending_inputs[lane]
            value = add_delay(m, value, stage - plan.pending_stage, f"pending_input{lane}")
            initial = Cat(half_lsb, value).as_signed()
            if shape.group_count > 1:
                initial = Mux(first_group[stage], initial, partial_sums.read_data[lane])
            errors = [neuron.errors[lane] for neuron in self.neurons]
            total = initial + build_adder_tree(m, errors, f"errors{lane}")
            total = add_register(m, total, f"total{lane}", spec.fields[0])
            if shape.group_count > 1:
                m.d.comb += partial_sums.write_data[lane].eq(total)
            desired, _ = saturate(
                total.shift_right(parameters.backward_shift), parameters.error_bits
            )
            m.d.comb += port.eq(add_register(m, desired, f"desired{lane}"))
        valid = counter.add_flag(has_beat & counter.group.last & metadata.update, "desired_valid")
        m.d.comb += self.desired_inputs.valid.eq(valid[stage + 2])

    def _compute_outputs(
        self, m: Module, platform: Platform | None, weight_counter: PassCounter, metadata: data.View
    ) -> None:
        """Serialise the dot products, apply tanh, and send the beats and then the metadata."""
        plan, shape, period = self.plan, self.plan.shape, self.plan.shape.pass_clocks
        beats, metadata_port = self.outputs.beats, self.outputs.metadata
        dots = [neuron.dot.shift_right(plan.parameters.argument_shift) for neuron in self.neurons]
        load_strobes = [neuron.dot_valid for neuron in self.neurons]
        arguments = build_serialiser(m, dots, shape.output_width, load_strobes)

        ends_first_group = weight_counter.is_at(shape.chunk_count - 1) & weight_counter.group.first
        metadata = add_capture_register(m, ends_first_group, metadata, "dot_metadata")
        start, metadata = delay_stable_value(
            m, ends_first_group, metadata, plan.dot_stage, period, "output_metadata"
        )
        counter, stage = PassCounter(m, shape, start, "output"), plan.read_latency + 2
        has_beat = counter.has_output_beat()
        beat, flush = counter.add_flag(has_beat, "beat"), counter.add_flag(metadata.flush, "flush")
        enqueue = counter.add_flag(has_beat & metadata.update, "enqueue")
        last_beat = counter.add_flag(counter.is_last_output_beat(), "last_beat")
        for lane, port in enumerate(beats.payload["values"]):
            output = build_activation(m, platform, plan, arguments[lane], f"tanh{lane}")
            m.d.comb += port.eq(add_register(m, Mux(flush[stage - 1], 0, output), f"output{lane}"))
        _, metadata = delay_stable_value(m, start, metadata, stage + 1, period, "sent_metadata")
        has_saturated = self._detect_saturation(m, weight_counter)
        m.d.comb += [
            beats.valid.eq(add_register(m, beat[stage - 1] & ~flush[stage - 1], "valid")),
            beats.payload.index.eq(Counter(m, shape.output_beat_count, beat[stage], "index").value),
            self._pending_outputs.write.eq(enqueue[stage]),
            Cat(self._pending_outputs.newest).eq(beats.payload["values"]),
            metadata_port.valid.eq(last_beat[stage]),
            metadata_port.payload.eq(metadata),
            metadata_port.payload.saturated.eq(metadata.saturated | has_saturated),
        ]

    def _detect_saturation(self, m: Module, counter: PassCounter) -> Value:
        """Return whether any weight of a pass saturated; valid during its last group's outputs."""
        plan, shape, stage = self.plan, self.plan.shape, self.plan.weight_stage + 3
        flags = Cat(neuron.saturated for neuron in self.neurons)
        slot_saturated = add_register(m, flags.any(), "slot_saturated")
        is_last_slot = counter.is_at(shape.chunk_count - 1) & counter.group.last
        ends_pass = counter.add_flag(is_last_slot, "ends_pass")[stage]
        pass_saturated = build_sticky_flag(m, slot_saturated, ends_pass, "pass_saturated")
        result = add_capture_register(m, ends_pass, pass_saturated, "saturated")
        clocks = plan.output_stage - 1 - stage
        return delay_stable_value(m, ends_pass, result, clocks, shape.pass_clocks, "saturated")[1]
