"""The replay buffer's region of the bus: its memories and counters, and their words in a state."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import cached_property

import numpy as np
from amaranth import Shape, signed, unsigned
from amaranth.lib import data
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import REPLAY_COUNTERS, LearnerState
from pdelta.golden.replay.parameters import ReplayLayout
from pdelta.hdl.lib.packing import pack_fields, unpack_fields
from pdelta.hdl.lib.register_memory import SLICE_BITS, MemorySpec

_SLICE = unsigned(SLICE_BITS)


class ReplayArea(IntEnum):
    COUNTERS = 0
    """One word: the `REPLAY_COUNTERS` of the state, then two presence bits per group."""
    TARGETS = 1
    """Per row: the target, and above it the valid bit."""
    INPUTS = 2
    """Beat b of row r is word b · `row_count` + r. Those of an empty row are undefined."""


class ReplayMap:
    """Addresses start at `get_base_address()`. The row at the head of the ring counts as empty."""

    def __init__(
        self,
        parameters: LearnerParameters,
        layout: ReplayLayout,
        features_per_beat: int,
        scalar_bits: Mapping[str, int],
        get_base_address: Callable[[], int],
    ) -> None:
        self._get_base_address = get_base_address
        self.layout, self._features = layout, parameters.features
        self.beat_count = ceil_div(parameters.features, features_per_beat)
        self.row_count = layout.row_count + 1
        """The last row receives each incoming sample, and is not part of the state."""
        target = Shape(parameters.task.target_bits, parameters.task.is_signed)
        counters = [unsigned(scalar_bits[name]) for name in REPLAY_COUNTERS]
        inputs = (signed(parameters.input_bits),) * features_per_beat
        self.memories = {
            ReplayArea.COUNTERS: MemorySpec((*counters, *[unsigned(2)] * layout.group_count), 1),
            ReplayArea.TARGETS: MemorySpec((target, unsigned(1)), self.row_count),
            ReplayArea.INPUTS: MemorySpec(inputs, self.beat_count * self.row_count),
        }

    @cached_property
    def address_layout(self) -> data.StructLayout:
        slice_count = max(len(spec.slice_widths) for spec in self.memories.values())
        word_bits = ceil_log2(self.memories[ReplayArea.INPUTS].depth)
        return data.StructLayout({"part": ceil_log2(slice_count), "word": word_bits, "area": 2})

    def list_header_addresses(self) -> list[int]:
        """Return the addresses of the counters and the targets, which tell the valid rows."""
        counters = self.list_addresses(ReplayArea.COUNTERS, np.arange(1))
        return counters + self.list_addresses(ReplayArea.TARGETS, np.arange(self.layout.row_count))

    def list_input_addresses(self, words: Mapping[int, int]) -> list[int]:
        """Return the addresses of the valid rows' inputs, given the `words` of the header."""
        rows = np.flatnonzero(self._decode_header(words)["replay_valid"])
        return self.list_addresses(ReplayArea.INPUTS, self._list_input_words(rows))

    def encode_state(self, state: LearnerState) -> dict[int, int]:
        """Return the writes that restore the buffer of `state`."""
        image, words = self.to_memory_image(state), dict[int, int]()
        for area, indices in (
            (ReplayArea.COUNTERS, np.arange(1)),
            (ReplayArea.TARGETS, np.arange(self.layout.row_count)),
            (ReplayArea.INPUTS, self._list_input_words(np.flatnonzero(state.replay_valid))),
        ):
            spec = self.memories[area]
            slices = [_SLICE] * len(spec.slice_widths)
            packed = (pack_fields(spec.fields, word) for word in image[area][indices].tolist())
            values = (value for word in packed for value in unpack_fields(slices, word))
            words.update(zip(self.list_addresses(area, indices), values, strict=True))
        return words

    def decode_state(self, words: Mapping[int, int]) -> dict[str, NDArray]:
        """Return the buffer's fields of the state, from the header and the valid rows' inputs."""
        values = self._decode_header(words)
        rows = np.flatnonzero(values["replay_valid"])
        beats = self._decode_words(ReplayArea.INPUTS, self._list_input_words(rows), words)
        inputs = np.zeros((self.layout.row_count, self._features), np.int64)
        padded_width = self.beat_count * beats.shape[1]
        inputs[rows] = beats.reshape(len(rows), padded_width)[:, : self._features]
        return values | {"replay_inputs": inputs}

    def to_memory_image(self, state: LearnerState) -> dict[ReplayArea, NDArray]:
        """Return the contents of each area, as [word, field]."""
        counters = [*(getattr(state, name) for name in REPLAY_COUNTERS), *state.replay_presence]
        targets = np.column_stack([state.replay_targets, state.replay_valid])
        lane_count = len(self.memories[ReplayArea.INPUTS].fields)
        return {
            ReplayArea.COUNTERS: np.array([counters], np.int64),
            ReplayArea.TARGETS: np.pad(targets, ((0, 1), (0, 0))),
            ReplayArea.INPUTS: arrange_beats(state.replay_inputs, self.row_count, lane_count),
        }

    def _decode_header(self, words: Mapping[int, int]) -> dict[str, NDArray]:
        (counters,) = self._decode_words(ReplayArea.COUNTERS, np.arange(1), words)
        values = dict(zip(REPLAY_COUNTERS, counters, strict=False))
        rows = self._decode_words(ReplayArea.TARGETS, np.arange(self.layout.row_count), words)
        targets, valid = rows.T
        valid[values["replay_position"] % self.layout.depth] = 0
        return values | {
            "replay_presence": counters[len(REPLAY_COUNTERS) :],
            "replay_targets": targets * valid,
            "replay_valid": valid,
        }

    def _decode_words(
        self, area: ReplayArea, indices: NDArray, words: Mapping[int, int]
    ) -> NDArray:
        spec = self.memories[area]
        slices = [_SLICE] * len(spec.slice_widths)
        values = np.array([words[address] for address in self.list_addresses(area, indices)])
        packed = (pack_fields(slices, word) for word in values.reshape(-1, len(slices)).tolist())
        fields = [list(unpack_fields(spec.fields, word)) for word in packed]
        return np.array(fields, np.int64).reshape(-1, len(spec.fields))

    def _list_input_words(self, rows: NDArray) -> NDArray:
        return np.add.outer(rows, np.arange(self.beat_count) * self.row_count).ravel()

    def list_addresses(self, area: ReplayArea, indices: NDArray) -> list[int]:
        """Return the address of each slice of the words `indices` of `area`."""
        layout, parts = self.address_layout, np.arange(len(self.memories[area].slice_widths))
        words = (indices << layout["word"].offset) + (area << layout["area"].offset)
        return np.add.outer(self._get_base_address() + words, parts).ravel().tolist()


def arrange_beats(inputs: NDArray, row_count: int, lane_count: int) -> NDArray:
    """Return rows of input codes as memory words: beat b of row r is word b · `row_count` + r."""
    padding = (0, row_count - len(inputs)), (0, -inputs.shape[1] % lane_count)
    beats = np.pad(inputs, padding).reshape(row_count, -1, lane_count)
    return beats.swapaxes(0, 1).reshape(-1, lane_count)
