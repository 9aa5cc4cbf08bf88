"""Stream a table through a board, with periodic checkpoints of the chip's state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pdelta.data.table import TableLike
from pdelta.fpga.replay import ReplaySize
from pdelta.golden.frontend.base import Steps
from pdelta.hdl.persistence.checkpoint import get_checkpoint_addresses
from pdelta.hdl.serial.protocol import DEFAULT_BAUD, WORD_BYTES, RecordFormat
from pdelta.host.device import Counters, Device
from pdelta.host.examples import (
    EncodedRows,
    encode_epoch,
    encode_prediction_rows,
    encode_training_rows,
)
from pdelta.host.resumption import Checkpointer, ResumePoint
from pdelta.host.row_output import PredictionWriter, RowOutput
from pdelta.host.settings import encode_settings
from pdelta.model import Model
from pdelta.model.prediction import Prediction
from pdelta.sim.virtual_board import VirtualBoard
from pdelta.support.files import PathLike
from pdelta.support.interrupts import defer_interrupts
from pdelta.support.messages import Message, Option
from pdelta.support.parallel import create_progress_bar

_CHECKPOINT_TIME_FRACTION = 0.05
"""The approximate limit on the line time that checkpoints take by default."""
_CHECKPOINT_LATENCY_BYTES = 5000
"""The round trips of one checkpoint, in byte times of the line."""
_BATCHES_PER_CHECKPOINT = 10


@dataclass(frozen=True)
class RunResult:
    prediction: Prediction
    """It has no predictions if they were passed to `write_predictions`."""
    row_count: int
    counters: Counters
    clocks: int
    """The clocks that the chip spent training from its sample memory."""
    chip_seconds: float
    retries: int
    self_test: bool | None
    replay: ReplaySize
    """The count in use, and the sizes of the design's buffer, which are 0 if there is none."""
    incoming_rate: float
    """Rows per second while streaming, with checkpoints. A virtual board's time is simulated."""
    training_rate: float | None
    """Training samples per second meanwhile; None if their counter has saturated."""
    notes: list[str]

    def to_dict(self) -> dict[str, object]:
        return {
            **self.prediction.to_dict(),
            "rows": self.row_count,
            **self.counters._asdict(),
            "clocks": self.clocks,
            "chip_seconds": self.chip_seconds,
            "retries": self.retries,
            "self_test": self.self_test,
            **self.replay._asdict(),
            "incoming_samples_per_second": self.incoming_rate,
            "training_samples_per_second": self.training_rate,
        }


def run_table(
    model: Model,
    table: TableLike,
    port: str | VirtualBoard,
    *,
    learn: bool = False,
    samples: int | None = None,
    skip: int = 0,
    output: PathLike | None = None,
    settings: Mapping[str, float] | None = None,
    keep_state: bool | None = None,
    baud: int = DEFAULT_BAUD,
    timeout: float = 2.0,
    save_every: int | None = None,
    progress: bool = False,
    write_predictions: PredictionWriter | None = None,
    tell: Callable[[str], object] | None = None,
    format_command: Callable[[ResumePoint], str] | None = None,
) -> RunResult:
    """Predict each row after the first `skip` on the board and, with `learn`, learn from it.

    With `samples`, the table is uploaded to the sample memory, and the chip learns from that many
    shuffled samples before it predicts. The chip's state is saved to `output` at the start, at the
    end, and every `save_every` samples; the default interval costs about 5% of the time.

    `write_predictions` and `tell` receive the predictions and the notes as they arise, in place of
    the result. Ctrl-C ends the run with a checkpoint. Any exception then says how to resume, with
    the command from `format_command`.
    """
    settings, batches, notes = dict(settings or {}), [model.decode(np.zeros(0, int))], list[str]()
    tell = tell or notes.append
    encode_settings(model.parameters, settings)  # Validate before the port is opened.
    _check_counts(learn, samples, skip, save_every)
    dataset = model.build_dataset(table)
    rows = encode_training_rows(model, dataset) if learn else encode_prediction_rows(model, dataset)
    _check_skip(rows, skip)
    memory_rows = len(encode_epoch(model, dataset)[1]) if samples is not None else 0
    row_output = RowOutput(model, rows, skip, write_predictions or batches.append)
    input_notes = Prediction(batches[0], dataset.encoded, dataset.signal_notes).notes
    if learn and (unlabelled_count := int((~rows.is_labelled[skip:]).sum())):
        is_directed = model.parameters.decision_directed
        treatment = "learned with the chip's own decision" if is_directed else "only predicted"
        input_notes.append(f"{unlabelled_count:,} rows have no target, and are {treatment}")

    with Device(
        model,
        port,
        baud=baud,
        timeout=timeout,
        keep_state=keep_state,
        skip=skip if learn else 0,
        sample_memory=memory_rows,
    ) as device:
        chip, start = device.chip, ResumePoint(skip, samples, keep_state)
        for note in (*input_notes, *device.notes):
            tell(note)
        if chip.self_test_passed is False:
            tell("the board failed its self-test")
        if samples is not None:
            device.upload(dataset)
        settings = _apply_settings(device, settings, skip if learn else 0, tell)
        checkpointer = Checkpointer(
            device, output, settings, learn, start, row_output.is_interleaved, format_command
        )
        with checkpointer.annotate_errors(), defer_interrupts() as is_interrupted:
            checkpointer.save()
            clock_count = _train_on_upload(checkpointer, save_every, is_interrupted, progress)
            initial_samples, start_time = device.counters().samples, chip.session.clock()
            _stream_rows(checkpointer, rows, row_output, save_every, is_interrupted, progress)
            counters, seconds = device.counters(), chip.session.clock() - start_time
            checkpointer.finish()

    if chip.session.retry_count:
        tell(f"the link retransmitted {chip.session.retry_count:,} times; no data was lost")
    if (learn or samples) and output is None:
        outcome = "is lost" if device.is_temporary else "is only on the board, until power-off"
        tell(Message(t"the learned state {outcome}: {Option('output', 'MODEL')} saves it"))
    design, row_count = chip.plan.parameters, len(dataset) - skip
    is_saturated = learn and counters.samples == (1 << design.counter_bits) - 1
    return RunResult(
        Prediction(np.concatenate(batches), dataset.encoded, dataset.signal_notes),
        row_count,
        counters,
        clock_count,
        clock_count / chip.session.clock_hz,
        chip.session.retry_count,
        chip.self_test_passed,
        ReplaySize.from_parameters(design)._replace(replay=chip.replay_count),
        row_count / seconds,
        None if is_saturated else (counters.samples - initial_samples) / seconds,
        notes,
    )


def _check_counts(learn: bool, samples: int | None, skip: int, save_every: int | None) -> None:
    if samples is not None and samples < 0:
        raise ValueError(Message(t"{Option('samples')} must be at least 0, not {samples}"))
    if samples is not None and (learn or skip):
        conflict = Option("learn" if learn else "skip")
        raise ValueError(Message(t"{Option('samples')} cannot be combined with {conflict}"))
    if save_every is not None and save_every < 1:
        raise ValueError(f"save_every must be at least 1, not {save_every}")


def _check_skip(rows: EncodedRows, skip: int) -> None:
    row_count, option = len(rows.is_labelled), Option("skip")
    if not 0 <= skip <= row_count:
        raise ValueError(
            Message(t"{option} must be from 0 to the table's {row_count:,} rows, not {skip}")
        )
    if skip and (np.diff(rows.target_step_indices) < 0).any():
        raise ValueError(
            Message(
                t"the chip processes one recording after another, and {option} counts in that "
                t"order: group the rows of each recording together, with the recordings in order "
                t"of first appearance"
            )
        )


def _apply_settings(
    device: Device, settings: Mapping[str, float], skip: int, tell: Callable[[str], object]
) -> dict[str, float]:
    """Configure the chip, and return all settings of this run and of the one that it resumes."""
    record, changes = device.history.record, dict(settings)
    earlier = record.settings if skip and record.next_row == skip else {}
    if "learning_rate" in earlier and earlier["learning_rate"] == changes.get("learning_rate"):
        del changes["learning_rate"]
        tell("learning_rate was set by the run that this one resumes, and its schedule goes on")
    if "replay" in earlier:  # A count that equals the model's own would yield to the design's.
        changes.setdefault("replay", earlier["replay"])
    if changes:
        device.configure(**changes)
    return {**earlier, **settings}


def _compute_checkpoint_interval(device: Device) -> int:
    """Return the default number of rows between two checkpoints, with a full replay buffer."""
    plan, session = device.chip.plan, device.chip.session
    word_count, sample_bytes = len(get_checkpoint_addresses(plan)), RecordFormat(plan).sample_bytes
    if layout := plan.parameters.replay_layout:
        word_count += layout.row_count * plan.parameters.features
    checkpoint_bytes = 2 * WORD_BYTES * word_count + _CHECKPOINT_LATENCY_BYTES
    row_bytes = max(sample_bytes, device.chip.labelled_sample_clocks / session.clocks_per_byte)
    return int(checkpoint_bytes / _CHECKPOINT_TIME_FRACTION / row_bytes) + 1


def _train_on_upload(
    checkpointer: Checkpointer,
    interval: int | None,
    is_interrupted: Callable[[], bool],
    progress: bool,
) -> int:
    """Learn the samples that remain at the checkpointer's position, and return the clocks taken."""
    device, sample_count = checkpointer.device, checkpointer.position.samples or 0
    batch_size, clock_count, unsaved_count = device.chip.max_batch_samples, 0, 0
    interval = interval or _BATCHES_PER_CHECKPOINT * batch_size
    with create_progress_bar("training" if progress else None, sample_count, "sample") as bar:
        while (remaining_count := checkpointer.position.samples) and not is_interrupted():
            count = min(batch_size, remaining_count, interval - unsaved_count)
            clock_count += device.train(count)
            checkpointer.advance(sample_count=count)
            if not (unsaved_count := (unsaved_count + count) % interval):
                checkpointer.save()
            bar.update(count)
    if unsaved_count:
        checkpointer.save()
    return clock_count


def _stream_rows(
    checkpointer: Checkpointer,
    rows: EncodedRows,
    output: RowOutput,
    interval: int | None,
    is_interrupted: Callable[[], bool],
    progress: bool,
) -> None:
    """Stream the steps that `output` has yet to receive, with a checkpoint after each interval."""
    chip, step_count, start_step = checkpointer.device.chip, len(rows.steps.learn), output.next_step
    interval = interval or _compute_checkpoint_interval(checkpointer.device)
    label = "running" if progress else None

    def flush_output(is_final: bool) -> None:
        output.flush(is_final)
        checkpointer.advance(output.completed_row_count - checkpointer.position.skip)

    try:
        with create_progress_bar(label, step_count - start_step, "row") as bar:
            while output.next_step < step_count and not is_interrupted():
                indices = np.arange(output.next_step, min(output.next_step + interval, step_count))
                steps = _select_steps(rows.steps, indices, start_step, output.resume_step)
                for codes in chip.generate_predictions(steps, is_interrupted):
                    output.append(codes)
                    bar.update(len(codes))
                flush_output(is_final=False)
                if checkpointer.learn:
                    checkpointer.save()
    finally:
        flush_output(is_final=True)


def _select_steps(steps: Steps, indices: NDArray, start_step: int, resume_step: int) -> Steps:
    """The steps before `resume_step` only fill the history, which `start_step` clears."""
    channels, targets, learn, first = (column[indices] for column in steps)
    return Steps(
        channels, targets, learn & (indices >= resume_step), first | (indices == start_step)
    )
