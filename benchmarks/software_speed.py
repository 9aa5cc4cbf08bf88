"""CPU time of the commands and of every estimator method, on a small and a large table.

A cold command has no cached kernel or simulator; Yosys itself is already compiled.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from figures import measure_cpu_seconds

from pdelta import LocalMLPClassifier, LocalMLPRegressor, PDeltaClassifier, PDeltaRegressor

type Estimator = PDeltaClassifier | PDeltaRegressor | LocalMLPClassifier | LocalMLPRegressor

ESTIMATOR_CLASSES = (PDeltaClassifier, PDeltaRegressor, LocalMLPClassifier, LocalMLPRegressor)
ROW_COUNTS = (1000, 200_000)
LEARNERS = {"defaults": "", "layers": "--layers auto", "taps": "--taps 8"}
COMMANDS = (
    "train data.csv -o model.json --jobs 1 {}",
    "predict model.json data.csv",
    "evaluate data.csv --jobs 1 {}",
    "estimate model.json --board ulx3s-85f",
    "verify model.json data.csv",
    "run model.json data.csv --port sim --learn",
    "export model.json -o core",
    "analog model.json data.csv --chips 2 --jobs 1",
)


def generate_data(row_count: int) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Return twelve numeric inputs and a category, and a regression and a class target."""
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.normal(size=(row_count, 12)).round(4)).add_prefix("x")
    inputs["shift"] = rng.choice(["early", "late", "night"], row_count)
    level = inputs.x0 * inputs.x1 + inputs.x2 + (inputs["shift"] == "night")
    inputs.loc[rng.random(row_count) < 0.1, "x3"] = np.nan
    return inputs, level, pd.qcut(level, 3, ["low", "middle", "high"]).astype(str)


def time_methods(
    estimator_class: type[Estimator], inputs: pd.DataFrame, targets: pd.Series, directory: Path
) -> dict[str, float]:
    estimator = estimator_class().fit(inputs[:100], targets[:100])
    path = directory / "estimator.json"
    return {
        "fit": measure_cpu_seconds(estimator.fit, inputs, targets),
        "predict": measure_cpu_seconds(estimator.predict, inputs),
        "partial_fit": measure_cpu_seconds(estimator.partial_fit, inputs, targets),
        "predict, one row": measure_cpu_seconds(estimator.predict, inputs[:1]),
        "partial_fit, one row": measure_cpu_seconds(estimator.partial_fit, inputs[:1], targets[:1]),
        "save": measure_cpu_seconds(estimator.save, path),
        "load": measure_cpu_seconds(estimator_class.load, path),
    }


def time_command(line: str, directory: Path, cache_directory: str) -> float:
    """Return the CPU seconds of a command, including its child processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    arguments = [str(Path(sys.executable).with_name("pdelta")), *line.split()]
    caches = dict.fromkeys(("NUMBA_CACHE_DIR", "PDELTA_CACHE"), cache_directory)
    subprocess.run(
        arguments, check=True, capture_output=True, cwd=directory, env=os.environ | caches
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_commands(
    table: pd.DataFrame, learner: str, directory: Path
) -> dict[str, dict[str, float]]:
    """Return the CPU seconds by cache state, "cold" or "warm", and by command."""
    table.to_csv(directory / "data.csv", index=False)
    times: dict[str, dict[str, float]] = {"cold": {}, "warm": {}}
    for template in COMMANDS:
        command, line = template.split()[0], template.format(LEARNERS[learner])
        if (learner, command) == ("layers", "analog"):
            continue
        print(f"{learner}, {len(table):,} rows: {command}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as cache_directory:
            for seconds in times.values():
                seconds[command] = time_command(line, directory, cache_directory)
    return times


def main() -> None:
    method_times, command_times = {}, {}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for row_count in ROW_COUNTS:
            inputs, level, grade = generate_data(row_count)
            for estimator_class in ESTIMATOR_CLASSES:
                name = estimator_class.__name__
                targets = grade if "Classifier" in name else level
                seconds = time_methods(estimator_class, inputs, targets, directory)
                method_times[name, row_count] = seconds
            for learner in LEARNERS:
                times = time_commands(inputs.assign(grade=grade), learner, directory)
                for cache_state, seconds in times.items():
                    command_times[learner, row_count, cache_state] = seconds
        help_seconds = time_command("--help", directory, directory_name)
    for results in (method_times, command_times):
        print(pd.DataFrame(results).T.sort_index().to_string(float_format="{:.4f}".format))
    print(f"--help: {help_seconds:.2f} s")


if __name__ == "__main__":
    main()
