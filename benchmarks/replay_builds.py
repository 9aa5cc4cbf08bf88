"""Build the default models of drifting streams for the iCEBreaker, with their replay.

    python benchmarks/replay_builds.py [STREAM/LEARNER …]

Each model is trained on the first tenth of its stream. Only the named models are routed, by
default all; the figures of the others are the planner's.
"""

import sys
from pathlib import Path

from figures import add_data_option, create_parser, publish_table

import pdelta
from pdelta.constraints import load_board
from pdelta.fpga.build import build
from pdelta.fpga.planner import choose
from pdelta.verification import verify

STREAMS = ("elec2", "weather", "keystroke", "gas-drift")
LEARNERS = ("cores", "layers")
MAX_TRAINING_ROWS = 2000
VERIFIED_SAMPLES = 100


def measure_model(path: Path, learner: str, is_routed: bool) -> tuple[str | int, ...]:
    table, board = pdelta.read_table(path), load_board("icebreaker")
    row_count = min(MAX_TRAINING_ROWS, len(table) // 10)
    rows = table.iloc[:row_count]
    model = (pdelta.train(rows, layers="auto") if learner == "layers" else pdelta.train(rows)).model
    design = estimate = choose(model.parameters, board).require_fit()
    clock, routed_luts = f"{design.clock_mhz:.1f}", "not routed"
    if is_routed:
        directory = Path("build", f"{path.name.split('.')[0]}-{learner}")
        built = build(model, board, directory, progress=lambda step: print(step, file=sys.stderr))
        report = verify(model, table.iloc[row_count:], build=directory, samples=VERIFIED_SAMPLES)
        if report.mismatches:
            raise ValueError(f"{directory} differs from its model: {report.first_mismatch}")
        design = built.design
        clock = f"{design.clock_mhz:.1f} ({built.fmax_mhz:.1f})"
        routed_luts = f"{design.resources.luts:,}"
    resources = design.resources
    return (
        f"{model.parameters.weights:,}",
        f"{design.replay.replay} of {model.parameters.replay}",
        clock,
        f"{design.incoming_samples_per_second:,.0f}",
        f"{design.updates_per_second / 1e6:,.0f}",
        f"{estimate.resources.luts:,}",
        routed_luts,
        f"{resources.dsps} / {resources.brams} / {resources.sprams}",
    )


def main() -> None:
    names = [f"{stream}/{learner}" for stream in STREAMS for learner in LEARNERS]
    parser = create_parser(__doc__, names)
    add_data_option(parser)
    options, rows = parser.parse_args(), []
    for name in names:
        stream, learner = name.split("/")
        path = options.data / "streams" / f"{stream}.csv.gz"
        rows.append((stream, learner, *measure_model(path, learner, name in options.parts)))
    header = "stream", "learner", "weights", "replay", "MHz (limit)", "labelled samples/s"
    resources = "LUTs, estimated", "LUTs, routed", "DSPs / RAMs / SPRAMs"
    publish_table("replay builds", (*header, "M updates/s", *resources), rows)


if __name__ == "__main__":
    main()
