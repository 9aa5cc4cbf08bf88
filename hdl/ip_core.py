"""The learner as an IP core: AXI4-Stream, Wishbone, and control pins that need no processor."""

from amaranth import Cat, Const, Module, Mux, ResetSignal, Shape, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.bus_map import ADDRESS_FIELDS, BUS_BITS, BusMap, Register
from pdelta.hdl.base.interfaces import get_prediction_layout, get_sideband
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.frontend.scaler import Scaler, Scaling
from pdelta.hdl.lib.pipeline import Counter, add_register, build_credit_counter
from pdelta.hdl.persistence.restorer import Restorer
from pdelta.hdl.registry import make_learner

PREDICTION_BITS = 16
"""The width of each half of `m_axis_tdata`: the prediction, then the vote."""


def _is_mapped(bus_map: BusMap, address: Value) -> Value:
    fields, mapped = bus_map.layout(address), address < len(Register)
    for region, extents in bus_map.extents.items():
        in_range = (
            fields[name] < extent for name, extent in zip(ADDRESS_FIELDS, extents, strict=True)
        )
        mapped |= Cat(fields.region == region, *in_range).all()
    if replay_map := bus_map.replay_map:
        layout = replay_map.address_layout
        fields, is_replay = (
            layout(address[: layout.size]),
            address >> layout.size == bus_map.get_replay_address() >> layout.size,
        )
        for area, spec in replay_map.memories.items():
            is_valid = fields.word < spec.depth, fields.part < len(spec.slice_widths)
            mapped |= Cat(is_replay, fields.area == area, *is_valid).all()
    return mapped


def _get_user_layout(plan: LearnerPlan) -> data.StructLayout:
    """Return the layout of `s_axis_tuser`."""
    target = Shape(plan.target_bits, plan.parameters.task.is_signed)
    flag_bits = plan.parameters.front_end.flag_bits
    return data.StructLayout({"learn": 1, "target": target, "flags": flag_bits})


class IpCore(wiring.Component):
    """A learner behind standard interfaces. docs/integration.md specifies each port.

    Parameters:
        plan, state: The learner's plan and its power-up state.
        scaling: If given, a sample is one transfer of ADC codes, which a `Scaler` converts.
        restorable: Whether to include the `restore` port and its ROM.

    Ports:
        s_axis_*: AXI4-Stream input, one packet per sample.
        m_axis_*: AXI4-Stream output, one transfer per sample.
        wb_*: Wishbone target for the learner's bus.
        freeze: In. Disables learning.
        flush, restore, busy: As in `Restorer`.
        bad_sample: Out. A sticky flag for a packet of the wrong length or an invalid target.

    Latency: `plan.latency` clocks; with `scaling`, plus those of the scaler and its FIFO.
    """

    def __init__(
        self,
        plan: LearnerPlan,
        state: LearnerState,
        scaling: Scaling | None = None,
        *,
        restorable: bool = True,
    ) -> None:
        self.plan, self.scaling, self.restorable = plan, scaling, restorable
        self.transfer_count = 1 if scaling else plan.beats
        """The number of transfers per sample."""
        self.field_count = scaling.channels if scaling else plan.inputs_per_beat
        """The number of fields per transfer. Of their `field_bits`, the low `value_bits` count."""
        self.value_bits = scaling.code.width if scaling else plan.parameters.input_bits
        self.field_bits = next(bits for bits in (8, 16, 32) if bits >= self.value_bits)
        self._learner = make_learner(plan, state)
        self._restorer = Restorer(plan, state if restorable else None)
        super().__init__(
            {
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "s_axis_tdata": In(self.field_count * self.field_bits),
                "s_axis_tuser": In(_get_user_layout(plan).size),
                "s_axis_tlast": In(1),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
                "m_axis_tdata": Out(2 * PREDICTION_BITS),
                "m_axis_tlast": Out(1),
                "wb_cyc_i": In(1),
                "wb_stb_i": In(1),
                "wb_we_i": In(1),
                "wb_adr_i": In(plan.memory_map.layout.size),
                "wb_dat_i": In(BUS_BITS),
                "wb_dat_o": Out(BUS_BITS),
                "wb_ack_o": Out(1),
                "freeze": In(1),
                "flush": In(1),
                **({"restore": In(1)} if restorable else {}),
                "busy": Out(1),
                "bad_sample": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.learner = learner = self._learner
        m.submodules.restorer = restorer = self._restorer
        samples, predictions = learner.samples, learner.predictions
        has_credit = drained = Const(1)
        if self.scaling:
            m.submodules.scaler = scaler = Scaler(self.plan, self.scaling)
            wiring.connect(m, scaler.samples, learner.samples)
            samples, drained = scaler.codes, scaler.empty
            predictions, has_credit = self._add_prediction_fifo(m, samples, self.scaling.latency)
        access_active = self._add_bus_arbiter(m, drained)
        self._add_packet_receiver(m, samples, has_credit & ~restorer.busy & ~access_active)

        prediction = get_prediction_layout(self.plan.parameters)(predictions.payload)
        value = Signal(signed(PREDICTION_BITS))
        vote = Signal(signed(PREDICTION_BITS))
        m.d.comb += [
            value.eq(prediction.value),
            vote.eq(prediction.vote),
            self.m_axis_tdata.eq(Cat(value, vote)),
            self.m_axis_tlast.eq(1),
            self.m_axis_tvalid.eq(predictions.valid),
            predictions.ready.eq(self.m_axis_tready),
            restorer.flush.eq(self.flush),
            restorer.restore.eq(self.restore if self.restorable else 0),
            self.busy.eq(restorer.busy),
        ]
        return m

    def _add_prediction_fifo(
        self, m: Module, codes: stream.Interface, latency: int
    ) -> tuple[stream.Interface, Value]:
        """Return the buffered predictions, and whether the FIFO has a credit for another sample.

        A bus access waits for the scaler to drain, so draining must not depend on `m_axis_tready`.
        """
        plan, source = self.plan, self._learner.predictions
        depth = ceil_div(latency + 3, plan.pass_clocks) + 1
        m.submodules.fifo = fifo = SyncFIFO(
            width=get_prediction_layout(plan.parameters).size, depth=depth
        )
        m.d.comb += [
            fifo.w_en.eq(source.valid),
            fifo.w_data.eq(source.payload),
            source.ready.eq(fifo.w_rdy),
        ]
        credit_count = plan.max_outstanding // plan.parameters.front_end.samples_per_step + depth
        acquire, release = codes.valid & codes.ready, fifo.r_rdy & fifo.r_en
        has_credit = build_credit_counter(
            m, credit_count, acquire, release, "credits", reset_less=False
        )
        return fifo.r_stream, has_credit

    def _add_packet_receiver(self, m: Module, samples: stream.Interface, enable: Value) -> None:
        """Pad a short packet and truncate a long one. Clear `learn` for both."""
        enable &= ~ResetSignal(allow_reset_less=True)
        parameters, accepted = self.plan.parameters, samples.valid & samples.ready
        beat = Counter(m, self.transfer_count, accepted, "beat", reset_less=False)
        with m.FSM(name="packet") as fsm:
            with m.State("FORWARD"), m.If(accepted):
                if self.transfer_count > 1:
                    with m.If(self.s_axis_tlast & ~beat.last):
                        m.next = "PAD"
                with m.If(beat.last & ~self.s_axis_tlast):
                    m.next = "DISCARD"
            with m.State("DISCARD"), m.If(enable & self.s_axis_tvalid & self.s_axis_tlast):
                m.next = "FORWARD"
            if self.transfer_count > 1:
                with m.State("PAD"), m.If(accepted & beat.last):
                    m.next = "FORWARD"
        discarding = fsm.ongoing("DISCARD")
        padding = fsm.ongoing("PAD") if self.transfer_count > 1 else Const(0)

        user = _get_user_layout(self.plan)(self.s_axis_tuser)
        learn, targets = user.learn & ~self.freeze, parameters.task.targets
        is_target_valid = user.target < targets.stop
        if parameters.task.is_signed:
            is_target_valid &= user.target >= targets[0]
        is_valid = ~padding & self.s_axis_tlast & (is_target_valid | ~learn)
        bad_sample = Signal()
        with m.If(accepted & beat.last & ~is_valid):
            m.d.sync += bad_sample.eq(1)

        values = Cat(
            self.s_axis_tdata[offset : offset + self.value_bits]
            for offset in range(0, len(self.s_axis_tdata), self.field_bits)
        )
        m.d.comb += [
            self.s_axis_tready.eq(enable & ~padding & (discarding | samples.ready)),
            samples.valid.eq(enable & (padding | self.s_axis_tvalid & ~discarding)),
            samples.payload.inputs.eq(
                Mux(padding, 0, values) if self.transfer_count > 1 else values
            ),
            get_sideband(samples.payload).eq(Cat(user.target, learn & is_valid, user.flags)),
            self.bad_sample.eq(bad_sample),
        ]

    def _add_bus_arbiter(self, m: Module, drained: Value) -> Value:
        """Share the learner's bus between `wb_*` and the restorer. Return whether `wb_*` is active.

        A latched access always completes, but is not acknowledged after a reset or an abort.
        """
        bus, restorer, bus_map = self._learner.bus, self._restorer, self.plan.memory_map
        active, granted, is_write = (
            Signal(name=name, reset_less=True) for name in ("active", "granted", "is_write")
        )
        address, word = Signal(len(bus.adr), reset_less=True), Signal(BUS_BITS, reset_less=True)
        ack_pending, ack = Signal(), Signal()
        request = self.wb_cyc_i & self.wb_stb_i
        mapped = add_register(m, _is_mapped(bus_map, address), "mapped")
        decoded = active & add_register(m, active, "decoded")
        done = Mux(granted, bus.ack, decoded & ~mapped)

        m.d.sync += [ack_pending.eq(ack_pending & request), ack.eq(done & ack_pending & request)]
        with m.If(~active & request & ~ack & ~ResetSignal(allow_reset_less=True)):
            m.d.sync += [active.eq(1), ack_pending.eq(1), is_write.eq(self.wb_we_i)]
            m.d.sync += [address.eq(self.wb_adr_i), word.eq(self.wb_dat_i)]
        with m.If(decoded & mapped & drained & ~restorer.busy):
            m.d.sync += granted.eq(1)
        with m.If(done):
            m.d.sync += [active.eq(0), granted.eq(0)]
            m.d.sync += word.eq(Mux(granted & ~is_write, bus.dat_r, 0))
        m.d.comb += [
            bus.cyc.eq(granted | restorer.bus.cyc),
            bus.stb.eq(granted | restorer.bus.stb),
            bus.we.eq(Mux(granted, is_write, restorer.bus.we)),
            bus.adr.eq(Mux(granted, address, restorer.bus.adr)),
            bus.dat_w.eq(Mux(granted & is_write, word, restorer.bus.dat_w)),
            restorer.bus.dat_r.eq(bus.dat_r),
            restorer.bus.ack.eq(bus.ack),
            restorer.granted.eq(drained & ~granted),
            self.wb_dat_o.eq(word),
            self.wb_ack_o.eq(ack & request),
        ]
        return active
