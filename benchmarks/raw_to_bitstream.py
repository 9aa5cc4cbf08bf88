"""Public data sets from the raw file to a verified bitstream, through the command line.

python benchmarks/raw_to_bitstream.py [--data DIR]
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from figures import parse_data_directory, publish_table

# Each file, and the number of training samples to verify.
DATA_SETS = {
    "uci/breast-w.arff": 100_000,
    "uci/diabetes.arff": 100_000,
    "uci/sonar.arff": 100_000,
    "more/pendigits.arff": 11_000,
}
# The rate keeps each design small enough to route in a few minutes.
DESIGNS = ("--board ulx3s-85f --rate 200k",)


def run_pdelta(*arguments: str | int | Path) -> dict[str, Any]:
    """Run a command, and return its JSON output."""
    command = [str(Path(sys.executable).with_name("pdelta")), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    data_directory, rows = parse_data_directory(__doc__), []
    for name, samples in DATA_SETS.items():
        data_path = data_directory / name
        output_directory = Path("build") / data_path.stem
        output_directory.mkdir(parents=True, exist_ok=True)
        model_path, untrained_path = (
            output_directory / "model.json",
            output_directory / "untrained.json",
        )
        run_pdelta("train", data_path, "-o", model_path, "--set", "replay=0")
        # The same learner untrained, so that the circuit does all of the training.
        run_pdelta("train", data_path, "-o", untrained_path, "--set", "samples=0", "replay=0")
        for options in map(str.split, DESIGNS):
            build_directory = output_directory / options[1]
            build_report = run_pdelta("build", model_path, "-o", build_directory, *options)
            verify_report = run_pdelta(
                "verify",
                untrained_path,
                data_path,
                "--samples",
                samples,
                "--build",
                build_directory,
            )
            updates = (
                build_report["weights"]
                * build_report["clock_mhz"]
                / verify_report["cycles_per_sample"]
            )
            rows.append(
                (
                    *(data_path.stem, f"{build_report['weights']:,}", f"`{' '.join(options)}`"),
                    *(
                        f"{verify_report['samples']:,}",
                        f"{verify_report['cycles']:,}",
                        verify_report["mismatches"],
                    ),
                    *(
                        f"{build_report['clock_mhz']:.1f} ({build_report['fmax_mhz']:.1f})",
                        f"{updates:,.0f}",
                    ),
                    f"{build_report['luts']:,} / {build_report['dsps']} / {build_report['brams']}",
                )
            )
            print(*rows[-1], file=sys.stderr, flush=True)
    header = "data", "weights", "options", "samples verified", "cycles", "mismatches"
    publish_table("data sets", (*header, "MHz (limit)", "M updates/s", "LUTs / DSPs / RAMs"), rows)


if __name__ == "__main__":
    main()
