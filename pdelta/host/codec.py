"""Encode samples and bus accesses as requests, and decode the predictions that come back."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.frontend.base import Steps
from pdelta.hdl.base.bus_map import Register
from pdelta.hdl.base.interfaces import get_prediction_layout
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.serial.protocol import (
    LENGTH_BITS,
    MAX_RESULT_BYTES,
    STEP_CLOCKS,
    WORD_BYTES,
    Command,
    RecordFormat,
)
from pdelta.host.session import Request

_CHUNK_CODES = 1 << 16
"""Input codes that are encoded at once, which bounds the memory use."""
_MAX_FRAME_CLOCKS = 1 << 22
"""A slow learner gets fewer records per frame, so that its predictions arrive steadily."""
_PIPELINE_CLOCKS = 16
"""Allows for the registers between the link and the learner."""


class ChipOutputs(NamedTuple):
    predictions: NDArray
    """As in the golden model: class indices, or regression codes."""
    votes: NDArray
    """The vote of the winning output."""


def _split_into_requests(
    command: Command,
    records: NDArray,
    result_bytes: int,
    learner_clocks: int,
    unit_bits: int,
    replay_clocks: NDArray | None = None,
) -> Iterator[Request]:
    """`records` has a row of bytes per record; `result_bytes` and `learner_clocks` are per row.

    `replay_clocks` is the time for which each record waits for the replay of the one before.
    """
    record_bytes = records.shape[1]
    clocks = learner_clocks + STEP_CLOCKS * (record_bytes + 2 * result_bytes) + _PIPELINE_CLOCKS
    waits = np.zeros(len(records), int) if replay_clocks is None else replay_clocks
    max_records = min(
        MAX_RESULT_BYTES // result_bytes,
        ((1 << LENGTH_BITS) - 1 << unit_bits) // record_bytes,
        max(1, _MAX_FRAME_CLOCKS // (clocks + int(waits.max(initial=0)))),
    )
    for start in range(0, len(records), max_records):
        batch, wait = records[start : start + max_records], waits[start : start + max_records]
        yield Request(command, batch.tobytes(), len(batch), result_bytes, clocks, int(wait.sum()))


def _to_big_endian(values: Iterable[int], byte_count: int) -> NDArray:
    return np.fromiter(values, ">u8").view(np.uint8).reshape(-1, 8)[:, 8 - byte_count :]


def _unpack_bits(values: NDArray, width: int) -> NDArray:
    """Concatenate the bits of each row's values, least significant first."""
    bits = values.astype(np.int32)[..., None] >> np.arange(width, dtype=np.int32) & 1
    return bits.astype(np.uint8).reshape(len(values), -1)


def _pack_bytes(bits: NDArray) -> NDArray:
    """Pack the last axis into bytes, most significant first, and flatten each row."""
    return np.packbits(bits, axis=-1, bitorder="little")[..., ::-1].reshape(len(bits), -1)


def encode_probe_reads(
    addresses: Sequence[int], address_bytes: int, unit_bits: int
) -> Iterator[Request]:
    """Encode one frame of reads for a design of which only the device descriptor is known."""
    records = _to_big_endian(addresses, address_bytes)
    return _split_into_requests(Command.READ, records, WORD_BYTES, 0, unit_bits)


def decode_words(results: Iterable[bytes]) -> list[int]:
    return np.frombuffer(b"".join(results), ">u4").tolist()


class Codec:
    """The record formats and processing times of one design."""

    def __init__(self, plan: LearnerPlan) -> None:
        self._plan, self._format = plan, RecordFormat(plan)
        self._access_clocks = 2 * plan.settle_clocks + _PIPELINE_CLOCKS
        self.prediction_bytes = self._format.prediction_bytes
        self.sample_memory_base = 1 << self._format.address_bits - 1
        """The address of the sample memory's first register."""

    def encode_reads(self, addresses: Iterable[int]) -> Iterator[Request]:
        records = _to_big_endian(addresses, self._format.address_bytes)
        return self._create_requests(Command.READ, records, WORD_BYTES, self._access_clocks)

    def encode_writes(self, words: Mapping[int, int]) -> Iterator[Request]:
        clocks = self._access_clocks
        if Register.FLUSH in words:
            clocks += self._plan.parameters.max_delay * self._plan.update_clocks
        values = _to_big_endian(words.values(), WORD_BYTES)
        addresses = _to_big_endian(words, self._format.address_bytes)
        return self._create_requests(Command.WRITE, np.c_[values, addresses], 1, clocks)

    def compute_replay_clocks(self, replay_count: int) -> int:
        """Return the time from a labelled sample's prediction to the end of its replay."""
        plan = self._plan
        if not replay_count:
            return 0
        pass_clocks = plan.cycles_per_sample / plan.passes_per_step
        start_clocks = plan.replay_clocks + plan.feature_beat_count
        return start_clocks + math.ceil((1 + replay_count) * pass_clocks)

    def encode_steps(self, steps: Steps, replay_count: int = 0) -> Iterator[Request]:
        plan, parameters, beat_bits = self._plan, self._plan.parameters, self._format.beat_bits
        inputs, targets, *flags = steps
        flags = flags[: 1 + parameters.front_end.flag_bits]
        sample_clocks = max(plan.latency, plan.update_clocks) + plan.feature_beat_count
        clocks = parameters.front_end.samples_per_step * sample_clocks
        clocks += 2 * STEP_CLOCKS * plan.beats
        chunk_rows = (
            max(1, _CHUNK_CODES // parameters.channels // MAX_RESULT_BYTES) * MAX_RESULT_BYTES
        )
        replay_clocks, follows_learning = self.compute_replay_clocks(replay_count), False
        for start in range(0, len(inputs), chunk_rows):
            rows = slice(start, start + chunk_rows)
            input_bits = _unpack_bits(inputs[rows], parameters.input_bits)
            full_beats, last_beat = np.split(input_bits, [(plan.beats - 1) * beat_bits], axis=1)
            full_beats = full_beats.reshape(len(input_bits), plan.beats - 1, beat_bits)
            target_bits = _unpack_bits(targets[rows], parameters.task.target_bits)
            flag_bits = (_unpack_bits(flag[rows], 1) for flag in flags)
            last_beat = np.hstack([last_beat, target_bits, *flag_bits])
            records = np.c_[_pack_bytes(full_beats), _pack_bytes(last_beat)]
            waits = np.append(follows_learning, steps.learn[rows][:-1]) * replay_clocks
            follows_learning = steps.learn[rows][-1]
            yield from _split_into_requests(
                Command.SAMPLES,
                records,
                self.prediction_bytes,
                clocks,
                self._format.unit_bits,
                waits,
            )

    def decode_outputs(self, results: bytes) -> ChipOutputs:
        words = np.frombuffer(results, f">u{self.prediction_bytes}").astype(np.int64)
        columns = []
        for _, field in get_prediction_layout(self._plan.parameters):
            min_value = field.shape.start
            columns.append(((words >> field.offset) - min_value) % (1 << field.width) + min_value)
        return ChipOutputs(*columns)

    def _create_requests(
        self, command: Command, records: NDArray, result_bytes: int, clocks: int
    ) -> Iterator[Request]:
        return _split_into_requests(command, records, result_bytes, clocks, self._format.unit_bits)
