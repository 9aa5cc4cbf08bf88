"""Build one small learner for every board.

python benchmarks/boards.py
"""

import sys
from pathlib import Path

from figures import publish_table

from pdelta import Model
from pdelta.constraints import list_board_names
from pdelta.fpga.build import build
from pdelta.fpga.planner import Limits


def main() -> None:
    model, rows = Model.load(Path(__file__).with_name("headlines") / "icestick.json"), []
    for name in list_board_names():
        built = build(model, name, Path("build/boards") / name, Limits(rate=50e3))
        resources = built.design.resources
        clock = f"{built.design.clock_mhz:.1f} ({built.fmax_mhz:.1f})"
        rows.append((name, clock, f"{resources.luts:,}", resources.dsps, resources.brams))
        print(*rows[-1], file=sys.stderr, flush=True)
    publish_table("boards", ("board", "MHz (limit)", "LUTs", "DSPs", "RAMs"), rows)


if __name__ == "__main__":
    main()
