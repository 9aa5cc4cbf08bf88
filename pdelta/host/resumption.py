"""A run's checkpoints, and the arguments with which another run continues an interrupted one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pdelta.host.device import Device
from pdelta.host.session import LinkError
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, Option, join_messages


@dataclass(frozen=True)
class ResumePoint:
    """The arguments that change in the run that continues an interrupted one."""

    skip: int
    samples: int | None
    keep_state: bool | None
    model_path: PathLike | None = None
    """The checkpoint to use as the model, or None if the model stays the same."""
    repeats_settings: bool = True
    """False if the state includes them: `learning_rate` would undo the schedule's halvings."""


@dataclass
class Checkpointer:
    """Saves the chip's state to `path`, and adds the way to resume to the exception of a run."""

    device: Device
    path: PathLike | None
    settings: Mapping[str, float]
    learn: bool
    position: ResumePoint
    """The progress of the run, which the chip may be ahead of until `finish`."""
    is_interleaved: bool
    """Whether the chip processes the rows in another order than the table's."""
    format_command: Callable[[ResumePoint], str] | None

    def __post_init__(self) -> None:
        self._checkpoint: ResumePoint | None = None
        self._changes_state, self._is_finished = self.learn or bool(self.position.samples), False

    def advance(self, row_count: int = 0, sample_count: int = 0) -> None:
        """Count rows that were streamed, and samples that were learned from the sample memory."""
        samples = (self.position.samples or 0) - sample_count
        skip = self.position.skip + row_count
        self.position = replace(self.position, skip=skip, samples=samples or None)

    def save(self) -> None:
        """Write a checkpoint, if there is a `path`. No request may be in flight."""
        if self.path is not None:
            self.device.save(self.path)
            self._record_position()
            self._checkpoint = replace(
                self.position, model_path=self.path, keep_state=None, repeats_settings=False
            )

    def finish(self) -> None:
        """Close the device, whose chip has stopped at `position`."""
        self.device.close()
        self._record_position()
        self._is_finished = True

    def _record_position(self) -> None:
        if self.learn:
            self.device.history.record_position(self.position.skip, self.settings)

    @contextmanager
    def annotate_errors(self) -> Iterator[None]:
        try:
            yield
        except LinkError as error:
            raise LinkError(Message(t"{error}; {self._describe_resumption()}")) from error
        except (KeyboardInterrupt, OSError) as error:
            error.add_note(self._describe_resumption())
            raise

    def _find_resume_point(self) -> ResumePoint | None:
        position, checkpoint = self.position, self._checkpoint
        if checkpoint is not None:
            if not self.learn and not checkpoint.samples:
                return replace(checkpoint, skip=position.skip)
            # After a failure, the chip has learned an unknown number of further samples.
            return checkpoint if self._is_finished else replace(checkpoint, keep_state=False)
        if not self._changes_state:
            return position
        if self._is_finished and not self.device.is_temporary:
            return replace(position, keep_state=True, repeats_settings=False)
        return None

    def _describe_resumption(self) -> Message:
        if (point := self._find_resume_point()) is None:
            return Message(t"nothing was saved: {Option('output', 'MODEL')} writes checkpoints")
        progress, options = f"after row {point.skip:,}", [Option("skip", point.skip)]
        if point.samples:
            progress = f"with {point.samples:,} samples left"
            options = [Option("samples", point.samples)]
        if point.keep_state is not None:
            options.insert(0, Option("keep_state", point.keep_state))
        state = f"the run stopped {progress}: "
        if point.model_path is not None:
            state = f"{point.model_path} holds the state {progress}: "
        if self.is_interleaved and point.skip:
            state += "sort the table by recording, in order of first appearance, and "
        source = "" if point.model_path is None else " from that model"
        ending = "" if point.repeats_settings or not self.settings else ", and without the settings"
        if self.format_command:
            ending = f", as in: {self.format_command(point)}"
        return Message(t"{state}go on{source} with {join_messages(' ', options)}{ending}")
