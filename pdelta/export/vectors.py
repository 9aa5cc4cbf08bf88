"""Test vectors for the exported testbench, with expected values from the golden model."""

import math
from collections.abc import Sequence
from copy import deepcopy
from enum import IntEnum
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd
from amaranth import unsigned
from numpy.typing import NDArray

from pdelta.export.adc import Adc, list_channels
from pdelta.golden.frontend.base import Steps
from pdelta.golden.frontend.registry import create_golden_front_end
from pdelta.hdl.base.bus_map import BUS_BITS, Register
from pdelta.hdl.base.replay_map import ReplayArea
from pdelta.hdl.ip_core import PREDICTION_BITS, IpCore
from pdelta.hdl.lib.packing import pack_fields
from pdelta.hdl.registry import compute_identity
from pdelta.model import Model

_BUS_MASK = (1 << BUS_BITS) - 1
_PREDICTION_MASK = (1 << PREDICTION_BITS) - 1
_CHECKED_WORD_COUNT = 24
_TEST_REPLAY = 2


class Opcode(IntEnum):
    SEND = 1
    """Send one transfer: freeze and tlast in `address`, tuser in `value`, and `tdata`."""
    EXPECT = 2
    """The next prediction must be `value`."""
    WRITE = 3
    READ = 4
    """The word at `address` must be `value`."""
    FLUSH = 5
    RESTORE = 6


class Vector(NamedTuple):
    """One line of the vector file."""

    opcode: Opcode
    address: int = 0
    value: int = 0
    tdata: int = 0


class VectorBuilder:
    """Each `add_` method appends to `vectors`, and applies the operation to the golden model."""

    def __init__(self, model: Model, core: IpCore, adc: Adc | None) -> None:
        self._model, self._core, self.adc = model, core, adc
        self._golden = deepcopy(model).learner
        self._front_end = create_golden_front_end(model.parameters.front_end)
        self.vectors: list[Vector] = []

    def format_hex(self) -> str:
        """Return the vectors in the format of `$readmemh`."""
        digit_count = len(self._core.s_axis_tdata) // 4
        return "".join(
            f"{opcode:x}_{address:08x}_{value:08x}_{tdata:0{digit_count}x}\n"
            for opcode, address, value, tdata in self.vectors
        )

    def add_samples(
        self,
        values: NDArray,
        targets: NDArray,
        learn: NDArray,
        freeze: NDArray,
        first: NDArray | bool = False,
    ) -> None:
        """Send each row of `values` with its target and flags, and expect its prediction."""
        first = np.broadcast_to(first, len(values))
        steps = Steps(self._encode_values(values), targets, learn & ~freeze, first)
        samples = self._front_end.process_steps(steps)
        trace = self._golden.stream(samples.inputs, samples.targets, samples.learn)
        predictions = trace.predictions[samples.is_reported].tolist()
        votes = trace.votes.max(axis=1)[samples.is_reported].tolist()
        target_modulus = 1 << self._core.plan.target_bits
        for row, (prediction, vote) in enumerate(zip(predictions, votes, strict=True)):
            tuser = int(targets[row]) % target_modulus + int(first[row]) * target_modulus
            tuser = tuser << 1 | int(learn[row])
            transfers = self._pack_transfers(values[row].tolist())
            for number, tdata in enumerate(transfers, 1):
                flags = int(freeze[row]) << 1 | (number == len(transfers))
                self.vectors.append(Vector(Opcode.SEND, flags, tuser, tdata))
            expected = (vote & _PREDICTION_MASK) << PREDICTION_BITS | prediction & _PREDICTION_MASK
            self.vectors.append(Vector(Opcode.EXPECT, value=expected))

    def add_random_samples(self, rng: np.random.Generator, count: int) -> None:
        parameters = self._model.parameters
        if self.adc:
            codes = self.adc.codes
            ranges = self._find_unsaturated_ranges(codes)
        else:
            codes = parameters.input_codes
            ranges = [(codes[0], codes[-1])] * parameters.channels
        values = np.column_stack([rng.integers(low, high + 1, count) for low, high in ranges])
        extremes = rng.choice([codes[0], codes[-1]], values.shape)
        values = np.where(rng.random(values.shape) < 0.05, extremes, values)
        learn, freeze = rng.random(count) < 0.9, rng.random(count) < 0.1
        first = parameters.front_end.is_sequential and rng.random(count) < 0.05
        targets = rng.integers(parameters.task.targets.start, parameters.task.targets.stop, count)
        self.add_samples(values, targets, learn, freeze, first)

    def add_read(self, address: int, expected: int) -> None:
        self.vectors.append(Vector(Opcode.READ, address, expected & _BUS_MASK))

    def add_state_check(self) -> None:
        """Read the settings, the counters, and evenly spaced weights."""
        state, addresses = self._golden.state, self._core.plan.memory_map.get_weight_addresses()
        for register, name in self._core.plan.memory_map.state_fields.items():
            self.add_read(register, getattr(state, name))
        indices = np.linspace(0, len(addresses) - 1, _CHECKED_WORD_COUNT).astype(int)
        for index in np.unique(indices):
            self.add_read(addresses[index], int(state.weights.flat[index]))
        self.add_replay_check()

    def add_replay_check(self) -> None:
        """Read the buffer's counters, and evenly spaced words of its valid rows."""
        if replay_map := self._core.plan.memory_map.replay_map:
            words = replay_map.encode_state(self._golden.state)
            addresses = replay_map.list_input_addresses(words)
            counter_addresses = replay_map.list_addresses(ReplayArea.COUNTERS, np.arange(1))
            for address in (
                counter_addresses + addresses[:: len(addresses) // _CHECKED_WORD_COUNT + 1]
            ):
                self.add_read(address, words[address])

    def add_replay_limit(self, rng: np.random.Generator) -> None:
        """Send a few samples with the full replay, then lower its count to shorten the test."""
        if self._golden.state.replay > _TEST_REPLAY:
            self.add_random_samples(rng, 2)
            self.add_register_write(Register.REPLAY, _TEST_REPLAY)

    def add_register_write(self, register: Register, value: int) -> None:
        setattr(self._golden.state, self._core.plan.memory_map.state_fields[register], value)
        self.vectors.append(Vector(Opcode.WRITE, register, value))

    def add_flush(self) -> None:
        self._golden.flush()
        self.vectors.append(Vector(Opcode.FLUSH))

    def add_restore(self) -> None:
        self._golden.state = deepcopy(self._model.state)
        self.vectors.append(Vector(Opcode.RESTORE))

    def _pack_transfers(self, values: Sequence[int]) -> list[int]:
        """Return the tdata of each transfer of a sample."""
        field_shape = unsigned(self._core.field_bits)
        groups = batched(values, self._core.field_count, strict=False)
        return [pack_fields([field_shape] * len(group), group) for group in groups]

    def _encode_values(self, values: NDArray) -> NDArray:
        """Return the inputs that `predict` computes from the sent `values`."""
        if not self.adc:
            return values
        encoding = self._model.encoding
        table = pd.DataFrame(values, columns=list_channels(self._model))
        table = table.reindex(columns=list(encoding.columns), fill_value=0)
        return encoding.encode(self._model.parameters, table).channels

    def _find_unsaturated_ranges(self, codes: range) -> list[tuple[int, int]]:
        """Return, for each channel, the codes outside which all of its inputs are saturated."""
        bounds: dict[str, list[float]] = {name: [] for name in list_channels(self._model)}
        for item in self._model.encoding.inputs:
            if item.kind != "missing":
                half_span = 1 / abs(item.gain) if item.gain else 0
                bounds[item.column] += [item.offset - half_span, item.offset + half_span]
        clipped = (np.clip(values, codes[0], codes[-1]) for values in bounds.values())
        return [(math.floor(values.min()), math.ceil(values.max())) for values in clipped]


def build_default_vectors(model: Model, core: IpCore, adc: Adc | None) -> VectorBuilder:
    """Learn, change a setting, flush, restore and learn again, with state checks in between."""
    builder, rng = VectorBuilder(model, core, adc), np.random.default_rng(0)
    sample_count = 2 * model.parameters.max_delay + 11
    builder.add_read(Register.IDENTITY, compute_identity(model.parameters))
    builder.add_replay_limit(rng)
    builder.add_random_samples(rng, sample_count)
    builder.add_register_write(Register.HALVINGS, model.state.halvings ^ 1)
    builder.add_random_samples(rng, sample_count)
    builder.add_flush()
    builder.add_state_check()
    if core.restorable:
        builder.add_random_samples(rng, sample_count)
        builder.add_restore()
        builder.add_replay_limit(rng)
    builder.add_random_samples(rng, sample_count)
    builder.add_state_check()
    return builder
