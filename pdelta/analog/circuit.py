"""A model as a transistor-level circuit: co-simulation with the vote block, and export."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdelta.analog.dataset import AnalogDataset, require_perceptron
from pdelta.analog.pdk import INSTALL_HINT, PdkNotFoundError, find_process
from pdelta.analog.testbench import build_self_checking_deck, create_bench
from pdelta.data.table import TableLike
from pdelta.export.verilog import check_module_name, convert_to_verilog
from pdelta.golden.floating import compute_learning_rate
from pdelta.hdl.analog.chip import build_netlist
from pdelta.hdl.analog.design import Design
from pdelta.hdl.analog.process import Process
from pdelta.hdl.analog.voter import Voter
from pdelta.model import Model
from pdelta.model.scoring import Score
from pdelta.sim.spice.mixed import MixedSignalJob, MixedSignalResult, run_mixed_signal
from pdelta.sim.spice.ngspice import SPICEINIT
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, Option
from pdelta.support.outputs import FileKind, check_outputs, write_sources
from pdelta.support.parallel import create_progress_bar

DEFAULT_NAME = "pdelta_analog"
IDEAL_SOURCES = "the supply, inputs, references, clock, pulses and the broadcast's drivers"
_MAX_SYNAPSES = 300
"""A transient with more synapses would take hours."""


@dataclass(frozen=True)
class Cosimulation:
    outcome: MixedSignalResult
    rows: NDArray
    """The row index of each sample: the training samples, then those that are only predicted."""
    training_sample_count: int
    """The number of training samples."""
    score: Score
    """The score of the predictions after training."""
    seconds_per_sample: float
    """The mean simulated duration of a training sample."""
    notes: tuple[str, ...]

    @property
    def test_sample_count(self) -> int:
        return len(self.rows) - self.training_sample_count

    @property
    def supply_joules_per_sample(self) -> float:
        """The mean over the training samples."""
        return float(self.outcome.supply_joules[: self.training_sample_count].mean())

    @property
    def source_joules_per_sample(self) -> float:
        """The mean over the training samples, of the ideal sources other than the supply."""
        return float(self.outcome.source_joules[: self.training_sample_count].mean())

    def to_dict(self) -> dict[str, object]:
        return {
            **self.score.to_dict(),
            "samples": self.training_sample_count,
            "answered": self.test_sample_count,
            "seconds_per_sample": self.seconds_per_sample,
            "supply_joules_per_sample": self.supply_joules_per_sample,
            "source_joules_per_sample": self.source_joules_per_sample,
            "ideal_sources": IDEAL_SOURCES,
            "weights": self.outcome.cores.after[-1].tolist(),
            "notes": self.notes,
        }


def cosimulate(
    model: Model,
    table: TableLike,
    process: Process | None = None,
    *,
    samples: int = 40,
    answers: int = 20,
    chip: int | None = 0,
    progress: bool = False,
) -> Cosimulation:
    """Load the model's weights, train on `samples` rows, and predict up to `answers` rows.

    All of it is one transient, in a closed loop with the vote block. `chip` seeds the mismatch;
    None disables it.
    """
    dataset = AnalogDataset(model, table)
    parameters, labelled = dataset.parameters, dataset.labelled_rows
    if min(samples, answers) < 1:
        raise ValueError(f"samples and answers must be at least 1, not {min(samples, answers)}")
    if parameters.weights > _MAX_SYNAPSES:
        raise ValueError(
            Message(
                t"{parameters.weights:,} synapses exceed the limit of {_MAX_SYNAPSES} for ngspice: "
                t"train with fewer {Option('cores')} or columns, or use pdelta analog"
            )
        )
    bench = create_bench(model, process or find_process())
    test_rows = labelled[np.linspace(0, len(labelled) - 1, min(answers, len(labelled)), dtype=int)]
    order = np.append(dataset.draw_rows(labelled, model.shuffle, samples), test_rows)
    for index, row in enumerate(order):
        rate = (
            compute_learning_rate(parameters, model.state.samples + index)
            if index < samples
            else 0.0
        )
        bench.add_sample(dataset.inputs[row], rate)
    voter = Voter(parameters)
    job = MixedSignalJob(bench, dataset.targets[order], voter.latency, chip)
    verilog = convert_to_verilog(voter, "voter", None)
    with create_progress_bar("simulating" if progress else None, len(order), "sample") as bar:
        result = run_mixed_signal(job, verilog, "voter", lambda count: bar.update(count - bar.n))
    training_seconds = bench.sample_times[samples].start - bench.sample_times[0].start
    score = dataset.score_predictions(test_rows, result.predictions[samples:])
    return Cosimulation(result, order, samples, score, training_seconds / samples, dataset.notes)


@dataclass(frozen=True)
class AnalogExport:
    files: list[Path]
    vote_clocks: int
    """The vote block's latency."""
    notes: list[str]

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"files": [str(path) for path in self.files]}


def export_analog(
    model: Model,
    output_directory: PathLike,
    *,
    name: str = DEFAULT_NAME,
    design: Design | None = None,
    pdk: PathLike | None = None,
    force: bool = False,
) -> AnalogExport:
    """Write the netlist, a testbench for `ngspice -b`, and the vote block as Verilog.

    A file that pdelta did not write is replaced only with `force`.
    """
    check_module_name(name)
    parameters, design = require_perceptron(model), design or Design()
    directory = Path(output_directory)
    paths = [directory / f"{name}{suffix}" for suffix in (".spice", "_tb.cir", "_vote.v")]
    check_outputs(paths, FileKind.SOURCE, force=force, create_directory=True)
    notes: list[str] = []
    try:
        process = find_process(design, pdk)
    except PdkNotFoundError:
        process = Process(design, f".lib sky130.lib.spice {design.corner}")
        notes.append(
            Message(t"the bench's .lib line needs the path of the sky130 models; or {INSTALL_HINT}")
        )
    if parameters.front_end.is_sequential:
        notes.append("the cores take all taps as inputs: the delay line is not in the netlist")
    voter = Voter(parameters)
    netlist_path, testbench_path, voter_path = paths
    texts = {
        netlist_path: build_netlist(parameters, design),
        testbench_path: build_self_checking_deck(model, process, netlist_path.name),
        voter_path: convert_to_verilog(voter, voter_path.stem, None),
    }
    spiceinit = directory / ".spiceinit"
    if not spiceinit.exists():
        texts[spiceinit] = SPICEINIT
    elif b"ngbehavior" not in spiceinit.read_bytes():
        notes.append(f"the bench needs the line 'set ngbehavior=hsa' in {spiceinit}")
    write_sources(texts)
    return AnalogExport(list(texts), voter.latency, notes)
