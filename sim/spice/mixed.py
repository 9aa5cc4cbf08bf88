"""One ngspice transient of the analog cores, in a closed loop with the vote block under cocotb."""

import contextlib
import pickle
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from numpy.typing import NDArray

from pdelta.hdl.analog.bench import Bench
from pdelta.sim.drivers.cocotb_runner import TEST_ENVIRONMENT, create_runner
from pdelta.sim.drivers.progress import forward_progress
from pdelta.sim.spice.chip import Trajectory
from pdelta.sim.spice.ngspice import find_ngspice
from pdelta.support.cache import get_cache_directory
from pdelta.support.processes import ToolError, require_program

JOB_FILE, RESULT_FILE = "job.pickle", "result.pickle"


class MixedSignalJob(NamedTuple):
    bench: Bench
    targets: NDArray
    """A target code for each of the bench's samples."""
    latency: int
    """The vote block's latency in clock cycles."""
    seed: int | None
    """Seeds the mismatch; None disables it."""


class MixedSignalResult(NamedTuple):
    """Each array has an entry per sample."""

    cores: Trajectory
    broadcasts: NDArray
    predictions: NDArray
    supply_joules: NDArray
    source_joules: NDArray
    """The energy that the other ideal sources deliver. Energy that they absorb is not credited."""


def run_mixed_signal(
    job: MixedSignalJob, verilog: str, module_name: str, on_progress: Callable[[int], object]
) -> MixedSignalResult:
    """`verilog` defines a `Voter` as `module_name`. `on_progress` receives the sample count."""
    find_ngspice()
    require_program(
        "iverilog", "install it with 'micromamba install -c conda-forge iverilog' or apt"
    )
    runner = create_runner("icarus")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        source, log = directory / "voter.v", directory / "mixed.log"
        source.write_text(verilog, encoding="utf-8")
        (directory / JOB_FILE).write_bytes(pickle.dumps(job))
        # Any failure of the runner is reported below, as a missing result file.
        with (
            forward_progress(directory, on_progress),
            contextlib.suppress(RuntimeError, SystemExit),
        ):
            runner.build(
                sources=[source],
                hdl_toplevel=module_name,
                build_dir=directory,
                timescale=("1ns", "1ps"),
                log_file=log,
            )
            runner.test(
                test_module=f"{__name__}_bench",
                hdl_toplevel=module_name,
                build_dir=directory,
                extra_env=TEST_ENVIRONMENT,
                log_file=log,
            )
        if not (directory / RESULT_FILE).exists():
            get_cache_directory().mkdir(parents=True, exist_ok=True)
            saved_log = shutil.copy(log, get_cache_directory())
            raise ToolError(f"the mixed-signal bench did not finish; see {saved_log}")
        result: MixedSignalResult | ToolError = pickle.loads((directory / RESULT_FILE).read_bytes())
    if isinstance(result, ToolError):
        raise result
    return result
