"""The low-level driver of a learner on a board, in the golden model's integer codes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, takewhile

import numpy as np
from amaranth.lib import data
from numpy.typing import ArrayLike, NDArray

from pdelta.golden import epochs
from pdelta.golden.base.learner import check_samples
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.golden.frontend.base import Steps
from pdelta.golden.registry import copy_state
from pdelta.golden.replay.parameters import MAX_REPLAY
from pdelta.hdl.base.bus_map import Register
from pdelta.hdl.persistence import checkpoint
from pdelta.hdl.registry import compute_identity, get_circuit, make_plan
from pdelta.hdl.replay.sample_memory import MAX_RUN_SAMPLES, MEMORY_STATUS, MemoryRegister
from pdelta.host.codec import ChipOutputs, Codec, decode_words, encode_probe_reads
from pdelta.host.replay import find_design_parameters
from pdelta.host.session import Request, Session
from pdelta.model.model import RateRegisters
from pdelta.support.messages import Message, Option

_MAX_BATCH_SECONDS = 0.5
"""Bounds one training command, so that the chip is soon idle after the host is interrupted."""
_RATE_REGISTERS: tuple[int, int] = (Register.HALVINGS, Register.FLOOR_HALVINGS)


class Chip:
    """The learner behind `session`.

    A design that was not built for `parameters` is rejected before anything is written to it. Only
    its replay buffer may differ; `plan.parameters` has the design's own sizes.
    """

    def __init__(self, session: Session, parameters: LearnerParameters) -> None:
        self.session, descriptor = session, session.descriptor
        requests = encode_probe_reads(
            [Register.IDENTITY, Register.FOLDING], descriptor.address_bytes, descriptor.unit_bits
        )
        board_identity, folding_word = decode_words(session.exchange(requests))
        if (design := find_design_parameters(parameters, board_identity)) is None:
            raise ValueError(
                f"the board holds another design (identity {board_identity:08x}) than this model "
                f"requires ({compute_identity(parameters):08x}): run pdelta build and "
                "pdelta load with this model"
            )
        folding = get_circuit(parameters).folding.from_register(
            folding_word, bool(descriptor.pipelined)
        )
        self.plan = make_plan(design, folding)
        self._codec = Codec(self.plan)
        self.capacity = 0
        """The sample memory's capacity in rows; 0 if there is none."""
        self.self_test_passed: bool | None = None
        """Whether the built-in self-test passed; None if there is none."""
        self.change_count = 0
        """The number of operations so far that may have changed the chip's state."""
        self.replay_count = 0
        """The value of the REPLAY register, on which the timing of a stream depends."""
        self._words_after_training: dict[int, int] = {}
        self._uploaded_row_count, self._is_training, self._is_replaying = 0, False, False
        if descriptor.sample_memory:
            status = self._wait_until_idle()
            self.capacity = status.capacity
            self.self_test_passed = bool(status.passed) if status.passed or status.failed else None
        if design.replay:
            (self.replay_count,) = self.read([Register.REPLAY])

    @property
    def labelled_sample_clocks(self) -> float:
        """The interval between labelled samples, at the current replay count."""
        return self.plan.cycles_per_sample + self._codec.compute_replay_clocks(self.replay_count)

    def read(self, addresses: Iterable[int]) -> list[int]:
        return decode_words(self._exchange(self._codec.encode_reads(addresses)))

    def write(self, words: Mapping[int, int]) -> None:
        self.change_count += 1
        for _ in self._exchange(self._codec.encode_writes(words)):
            pass
        if self.plan.parameters.replay and Register.REPLAY in words:
            self.replay_count = words[Register.REPLAY] & MAX_REPLAY

    def stream(
        self,
        inputs: NDArray,
        targets: NDArray | None = None,
        learn: ArrayLike = True,
        progress: Callable[[int], object] | None = None,
        *,
        first: ArrayLike = False,
    ) -> ChipOutputs:
        """Predict each row and, if there are `targets`, learn from those where `learn` is true.

        With a sequential front end the rows are steps, and `first` flags the start of a recording.
        `progress` receives the number of rows in each reply.
        """
        row_count = len(inputs)
        learn_flags = np.broadcast_to(np.asarray(learn, bool) & (targets is not None), row_count)
        targets = np.zeros(row_count, int) if targets is None else targets
        steps = Steps(inputs, targets, learn_flags, np.broadcast_to(first, row_count))
        results = bytearray()
        for result in self._exchange_steps(steps, lambda: False):
            results += result
            if progress:
                progress(len(result) // self._codec.prediction_bytes)
        return self._codec.decode_outputs(bytes(results))

    def generate_predictions(
        self, steps: Steps, should_stop: Callable[[], bool]
    ) -> Iterator[NDArray]:
        """Stream `steps`, and yield the prediction codes of each reply.

        Once `should_stop()` is true, no further step is sent, and those in flight are completed.
        """
        for result in self._exchange_steps(steps, should_stop):
            yield self._codec.decode_outputs(result).predictions

    def _exchange_steps(self, steps: Steps, should_stop: Callable[[], bool]) -> Iterator[bytes]:
        parameters, is_learning = self.plan.parameters, bool(steps.learn.any())
        # A code out of range would wrap when it is encoded.
        check_samples(parameters, steps.channels, steps.targets, parameters.channels)
        requests = self._codec.encode_steps(steps, self.replay_count)
        results = self._exchange(takewhile(lambda _: not should_stop(), requests))
        self.change_count += is_learning
        self._is_replaying |= is_learning
        return results

    def read_scalars(self) -> dict[str, int]:
        """Return the fields of the state that are in the learner's registers."""
        bus_map = self.plan.memory_map
        addresses = [Register.STAGE, *bus_map.state_fields]
        words: dict[int, int] = dict(zip(addresses, self.read(addresses), strict=True))
        return {name: int(value) for name, value in bus_map.decode_registers(words).items()}

    def read_state(self) -> LearnerState:
        return checkpoint.read_checkpoint(self.plan, self.read)

    def write_state(self, state: LearnerState) -> None:
        state = copy_state(self.plan.parameters, state)
        self.write(checkpoint.encode_checkpoint(self.plan, state, *self.read([Register.OLDEST])))

    def upload(self, inputs: NDArray, targets: NDArray) -> None:
        """Fill the sample memory, without changing the learner's state."""
        row_count = len(inputs)
        option = Option("sample_memory", row_count)
        if not self.capacity:
            raise ValueError(Message(t"this design has no sample memory: build it with {option}"))
        if not 1 <= row_count <= self.capacity:
            raise ValueError(
                Message(
                    t"the sample memory holds 1 to {self.capacity:,} rows, and an epoch of this "
                    t"table has {row_count:,}: build with {option}"
                )
            )
        self.invalidate_upload()
        self._write_memory_registers(
            {MemoryRegister.RECORD: 0, MemoryRegister.LAST_ROW: row_count - 1}
        )
        self._write_memory_registers({MemoryRegister.RECORD: 1})
        self.stream(inputs, targets, learn=False)
        self._write_memory_registers({MemoryRegister.RECORD: 0})
        self._uploaded_row_count = row_count

    def require_upload(self) -> None:
        if not self._uploaded_row_count:
            raise ValueError("the sample memory is empty: upload a table first")

    def invalidate_upload(self) -> None:
        self._uploaded_row_count = 0

    @property
    def max_batch_samples(self) -> int:
        """The recommended limit for the `sample_count` of `train_batch`."""
        clock_count = _MAX_BATCH_SECONDS * self.session.clock_hz
        return min(MAX_RUN_SAMPLES, max(1, int(clock_count / self.plan.cycles_per_sample)))

    def train_batch(
        self,
        seed: int,
        start_index: int,
        sample_count: int,
        rates: tuple[RateRegisters, RateRegisters] | None = None,
    ) -> int:
        """Learn from the uploaded rows, and return the number of clocks taken.

        The rows are those of the shuffled order for `seed`, from `start_index` on. `rates` are
        written before the batch and after it.
        """
        self.require_upload()
        if not 1 <= sample_count <= MAX_RUN_SAMPLES:
            raise ValueError(
                f"sample_count must be from 1 to {MAX_RUN_SAMPLES:,}, not {sample_count:,}"
            )
        epoch, index_in_epoch = divmod(start_index, self._uploaded_row_count)
        before, after = (
            dict(zip(_RATE_REGISTERS, item, strict=False)) for item in rates or ((), ())
        )
        base = self._codec.sample_memory_base
        start_words = {
            base + MemoryRegister.KEY: epochs.compute_epoch_key(seed, epoch),
            base + MemoryRegister.POSITION: index_in_epoch,
            base + MemoryRegister.RUN: sample_count - 1,
        }
        try:
            self.write(before | start_words)
        finally:
            self._is_training, self._words_after_training = True, after
        return self.read([self._codec.sample_memory_base + MemoryRegister.CLOCKS])[0]

    def _write_memory_registers(self, values: Mapping[MemoryRegister, int]) -> None:
        base = self._codec.sample_memory_base
        self.write({base + register: value for register, value in values.items()})

    def _exchange(self, requests: Iterable[Request]) -> Iterator[bytes]:
        """Wait for training to end first: a checkpoint read during it would be inconsistent."""
        if self._is_training:
            self._wait_until_idle()
        requests = iter(requests)
        if self._is_replaying and (first := next(requests, None)):
            clocks = first.replay_clocks + self._codec.compute_replay_clocks(self.replay_count)
            requests = chain([first._replace(replay_clocks=clocks)], requests)
            self._is_replaying = False
        return self.session.exchange(requests)

    def _wait_until_idle(self) -> data.Const:
        """Poll the sample memory's status register, and return its final value."""
        address = self._codec.sample_memory_base + MemoryRegister.STATUS
        while True:
            (word,) = decode_words(self.session.exchange(self._codec.encode_reads([address])))
            if not (status := MEMORY_STATUS.from_bits(word)).busy:
                if words := self._words_after_training:
                    list(self.session.exchange(self._codec.encode_writes(words)))
                self._is_training, self._words_after_training = False, {}
                return status
