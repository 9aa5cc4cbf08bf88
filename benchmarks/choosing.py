"""Both learners at their defaults on the same data: accuracy, size, speed and communication.

Scores are from 5-fold cross-validation. The other figures are of the model trained on all
rows; area and speed are the planner's estimates for the learner without the serial link.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from figures import format_header, format_row, parse_data_directory
from sklearn import datasets

from pdelta import LocalParameters, Parameters, evaluate, read_table, train
from pdelta.constraints.boards import load_board
from pdelta.data.table import TableLike
from pdelta.fpga.planner import choose
from pdelta.golden.base.parameters import LearnerParameters

SEED = 0


def load_tables(data_directory: Path) -> dict[str, TableLike]:
    uniform = np.random.default_rng(SEED).random((2000, 3))
    generated = {
        "maximum of three, R²": (uniform, uniform.max(axis=1)),
        "Friedman 1, R²": datasets.make_friedman1(2000, 5, noise=0.5, random_state=SEED),
        "nested spheres": datasets.make_gaussian_quantiles(
            n_samples=1000, n_features=4, random_state=SEED
        ),
    }
    files = {
        "breast-w": "uci/breast-w.arff",
        "sonar": "uci/sonar.arff",
        "sick": "uci/sick.arff",
        "pendigits": "more/pendigits.arff",
        "auto-mpg, R²": "more/autoMpg.arff",
    }
    return {name: read_table(data_directory / path) for name, path in files.items()} | {
        name: np.column_stack(data) for name, data in generated.items()
    }


def describe_learner(parameters: LearnerParameters) -> tuple[str, int]:
    """Return the shape, and the bits exchanged inside the learner for each training sample."""
    match parameters:
        case LocalParameters():
            sizes = "-".join(
                map(str, (parameters.features, *parameters.layers, parameters.outputs))
            )
            return f"layers {sizes}", sum(parameters.layers) * (
                parameters.input_bits + parameters.error_bits
            )
        case Parameters():
            return (
                f"cores {parameters.total_cores}×{parameters.inputs}",
                parameters.total_cores + 2 * parameters.committees,
            )
    raise TypeError(f"unsupported parameters: {type(parameters).__name__}")


def estimate_hardware(parameters: LearnerParameters, board: str) -> str:
    """Return "M samples/s / LUTs / DSPs" as the planner estimates them without replay."""
    design = choose(replace(parameters, replay=0), load_board(board), link=False)
    if not design.fits:
        return "too large"
    resources, rate = design.resources, design.samples_per_second / 1e6
    return f"{rate:.{2 if rate < 1 else 1}f} / {round(resources.luts, -2):,} / {resources.dsps}"


def main() -> None:
    print(format_header(("data", "learner", "score", "weights", "bits", "iCEBreaker", "ULX3S-85F")))
    for name, table in load_tables(parse_data_directory(__doc__)).items():
        for layers in (None, "auto"):
            result = evaluate(table, layers=layers, seed=SEED)
            parameters = train(table, layers=layers, seed=SEED).model.parameters
            shape, bits = describe_learner(parameters)
            score = f"{100 * result.overall.score:.1f} ± {100 * result.standard_error:.1f}"
            boards = [estimate_hardware(parameters, board) for board in ("icebreaker", "ulx3s-85f")]
            cells = [
                "" if layers else name,
                shape,
                score,
                f"{parameters.weights:,}",
                f"{bits:,}",
                *boards,
            ]
            print(format_row(cells), flush=True)


if __name__ == "__main__":
    main()
