"""The sample memory's RAMs, and the stream that merges their rows with the host's samples."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.base.interfaces import get_sample_layout, get_target_shape
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.base.replay_map import arrange_beats
from pdelta.hdl.lib.pipeline import Counter
from pdelta.hdl.lib.register_memory import MemorySpec
from pdelta.hdl.replay.row_memory import RowMemory, build_skid_buffer
from pdelta.hdl.replay.sample_memory import SampleMemory


def get_memory_shapes(plan: LearnerPlan, row_count: int) -> list[tuple[int, int]]:
    """Return (width, depth) of the input RAM and of the target RAM.

    Beat b of row r is at input address b · `row_count` + r.
    """
    row_count = max(2, row_count)
    beat_bits = plan.inputs_per_beat * plan.parameters.input_bits
    return [(beat_bits, plan.beats * row_count), (plan.target_bits, row_count)]


class RowStore(wiring.Component):
    """Reads the training sample of each row index, or forwards and records the host's samples.

    All stages share one registered enable. A skid buffer at the output holds the transfer that the
    learner stalls.

    Parameters:
        plan: The learner's plan.
        memory: The capacity and the initial contents.

    Ports:
        host: In. The host's samples, which are forwarded while `running` is low.
        running: In. Selects the stored rows.
        recording: In. Stores the host's samples. While it is low, the write address is row 0.
        row, valid: In. The next row index, sampled while `advance` is high.
        advance: Out. The clock enable for the source of `row`.
        samples: Out. The stream to the learner.

    Latency: `plan.block_ram_latency` + 2 clocks from `row`, and 1 from `host`.
    """

    def __init__(self, plan: LearnerPlan, memory: SampleMemory) -> None:
        self._plan, self._memory = plan, memory
        _, (_, self._row_count) = get_memory_shapes(plan, memory.rows)
        samples = stream.Signature(get_sample_layout(plan))
        super().__init__(
            {
                "host": In(samples),
                "running": In(1),
                "recording": In(1),
                "row": In(ceil_log2(self._row_count)),
                "valid": In(1),
                "advance": Out(1, init=1),
                "samples": Out(samples),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, samples = self._plan, self.samples
        enable, address_valid = Signal(init=1), Signal()
        address = Signal(range(plan.beats * self._row_count), reset_less=True)
        row = Signal.like(self.row, reset_less=True)
        beat = Counter(m, plan.beats, enable, "beat", reset_less=False)
        m.d.comb += self.advance.eq(enable & beat.last)
        with m.If(enable):
            m.d.sync += address.eq(Mux(beat.last, self.row, address + self._row_count))
        with m.If(self.advance):
            m.d.sync += [row.eq(self.row), address_valid.eq(self.valid)]

        words = self._add_memories(m, (address, row), enable)
        valid = address_valid
        for _ in range(plan.block_ram_latency):
            valid, earlier_valid = Signal(name="word_valid"), valid
            with m.If(enable):
                m.d.sync += valid.eq(earlier_valid)
        stored = Signal(get_sample_layout(plan))
        m.d.comb += [stored.inputs.eq(words[0]), stored.target.eq(words[1]), stored.learn.eq(1)]

        input_valid = valid | self.host.valid & ~self.running
        sample = Mux(self.running, stored, self.host.payload)
        output_valid, payload = build_skid_buffer(
            m, enable, input_valid, sample, samples.ready, reset_less=False
        )
        m.d.comb += [
            samples.valid.eq(output_valid),
            samples.payload.eq(payload),
            self.host.ready.eq(enable & ~self.running),
        ]
        return m

    def _add_memories(
        self,
        m: Module,
        read_addresses: tuple[Value, Value],
        read_enable: Value,
    ) -> list[Value]:
        """Add the input and target RAMs with their write logic. Return their read data."""
        plan, host = self._plan, self.host
        write_enable = host.valid & host.ready & self.recording
        beat = Counter(m, plan.beats, write_enable, "write_beat", reset_less=False)
        address, row = (Signal.like(value, name="write_address") for value in read_addresses)
        with m.If(~self.recording):
            m.d.sync += [address.eq(0), row.eq(0)]
        with m.Elif(write_enable):
            m.d.sync += [
                row.eq(row + beat.last),
                address.eq(Mux(beat.last, row + 1, address + self._row_count)),
            ]

        test, words = self._memory.self_test, []
        lanes = (signed(plan.parameters.input_bits),) * plan.inputs_per_beat
        for name, spec, init, read_address, write_address, write_data in zip(
            ("inputs", "targets"),
            (
                MemorySpec(lanes, plan.beats * self._row_count),
                MemorySpec((get_target_shape(plan.parameters),), self._row_count),
            ),
            (arrange_beats(test.inputs, self._row_count, len(lanes)), test.targets[:, None])
            if test
            else (None, None),
            read_addresses,
            (address, row),
            (host.payload.inputs, host.payload.target),
            strict=True,
        ):
            m.submodules[name] = memory = RowMemory(
                spec, plan.block_ram_latency, init, is_sliced=False
            )
            m.d.comb += [
                memory.address.eq(Mux(self.running, read_address, write_address)),
                memory.enable.eq(read_enable),
                memory.write_data.eq(write_data),
                memory.write_enable.eq(write_enable),
            ]
            words.append(memory.read_data)
        return words
