"""The end-to-end flow on a data set bundled with scikit-learn: train, test, verify and build."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from pdelta.constraints import load_board
from pdelta.fpga.build import Build, build, check_build_outputs
from pdelta.fpga.planner import Limits
from pdelta.model.scoring import Score, score
from pdelta.support.files import PathLike
from pdelta.support.outputs import FileKind, check_outputs
from pdelta.training.fitting import train
from pdelta.verification import Verification, verify

_VERIFICATION_SAMPLES = 1000
"""Incoming samples, each of which is followed by its replay."""
_LIMITS = Limits(rate=20_000)
"""More than the serial link carries. A design that fills the chip takes far longer to route."""


@dataclass(frozen=True)
class DemoResult:
    test_score: Score
    verification: Verification
    build: Build | None
    """None if verification failed."""


def build_demo(
    output_directory: PathLike,
    board_name: str,
    progress: Callable[[str], None],
    *,
    force: bool = False,
) -> DemoResult:
    """The data is Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian."""
    board, model_path = load_board(board_name), Path(output_directory, "model.json")
    check_outputs([model_path], FileKind.MODEL, force=force, create_directory=True)
    check_build_outputs(board, output_directory, force)
    dataset = load_breast_cancer(as_frame=True)
    table = dataset.frame.assign(target=dataset.target_names[dataset.target])
    train_rows, test_rows = train_test_split(table, stratify=table.target, random_state=0)

    progress(f"training on {len(train_rows)} rows of the Wisconsin diagnostic breast cancer data")
    model = train(train_rows).model
    test_score = score(model, test_rows)
    progress(f"on {len(test_rows)} test rows: {test_score}")
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    model.save(model_path)

    progress("simulating the circuit against the golden model while both continue learning")
    report = verify(model, train_rows, board=board, limits=_LIMITS, samples=_VERIFICATION_SAMPLES)
    if report.mismatches:
        return DemoResult(test_score, report, None)
    progress(f"{report.cycles:,} cycles verified")
    result = build(model, board, output_directory, _LIMITS, progress=progress, force=force)
    return DemoResult(test_score, report, result)
