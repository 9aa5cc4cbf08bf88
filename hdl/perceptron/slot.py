"""The control signals of a slot, and their progress through the pipeline."""

from amaranth import Const, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.lib.pipeline import ShiftRegister
from pdelta.hdl.perceptron.plan import Plan

_FLAGS = (
    "busy",
    "tick",  # The first clock of a slot.
    "update",  # The pass applies the oldest pending update and enqueues a new one.
    "learn",  # As `update`, except for the empty samples of a flush.
    "flush",
    "write",  # Weights are written back, for an update or for the bus.
    "first_chunk",
    "last_chunk",
    "first_core_group",
    "last_core_group",
    "first_committee_group",
    "last_committee_group",
    "last_slot",
    "ends_sweep",
)


def get_slot_signature(plan: Plan) -> wiring.Signature:
    """Return the sequencer's outputs at stage 0. None depends on inputs, targets or weights.

    Between passes the addresses are those of the bus, so that it can reach every memory.
    """
    addresses = {
        "word": Out(ceil_log2(plan.slot_count)),
        "chunk": Out(ceil_log2(plan.chunk_count)),
        "group": Out(ceil_log2(plan.group_count)),
        "committee_group": Out(ceil_log2(plan.committee_group_count)),
        "row": Out(plan.memory_map.row_bits),
    }
    # For each weight that the renormaliser scales: whether it is in this chunk, and its lane.
    indices = range(plan.parameters.sweep_weights)
    hits = {f"hit{index}": Out(1) for index in indices}
    lanes = {f"lane{index}": Out(plan.memory_map.lane_bits) for index in indices}
    # `recover` selects the recovery table for the update that the pass applies.
    flags = (*_FLAGS, "recover") if plan.parameters.recovery else _FLAGS
    return wiring.Signature(dict.fromkeys(flags, Out(1)) | addresses | hits | lanes)


class SlotPipeline:
    """The signals of the slot `port` at any stage, as in `pipeline.last_chunk[stage]`.

    An unpipelined folding keeps a slot's signals stable, and so gets no registers for them.
    """

    def __init__(self, m: Module, plan: Plan, port: wiring.PureInterface) -> None:
        self._m, self._plan = m, plan
        self._signals = {
            name: self.add_signal(getattr(port, name), name) for name in port.signature.members
        }
        self._ticks = ShiftRegister(m, port.tick, "tick")

    def __getattr__(self, name: str) -> ShiftRegister:
        return self._signals[name]

    def get_hit(self, index: int) -> ShiftRegister:
        return self._signals[f"hit{index}"]

    def get_lane(self, index: int) -> ShiftRegister:
        return self._signals[f"lane{index}"]

    def add_signal(self, value: Value, name: str) -> ShiftRegister:
        """Return the stages of a `value` that advances with the slot."""
        return ShiftRegister(self._m, value, name, is_static=not self._plan.folding.pipelined)

    def add_delay(self, value: Value, stage_count: int, name: str) -> Value:
        """Return `value` after the slot has advanced by `stage_count` stages."""
        return self.add_signal(value, name)[stage_count]

    def build_strobe(self, flag: Value | int, stage: int, name: str) -> Value:
        """Return a one-clock pulse for each slot that was issued with `flag`, at `stage`."""
        delayed = self.add_delay(flag, stage, name) if isinstance(flag, Value) else Const(flag)
        return delayed if self._plan.folding.pipelined else delayed & self._ticks[stage]

    def build_write_enable(self, flag: Value, stage: int, name: str) -> Value:
        """Return the strobe that commits a result which is valid at `stage`."""
        return self.build_strobe(flag, self._plan.get_commit_stage(stage), name)
