"""The multi-layer learner as hardware: pendigits on two boards.

python benchmarks/layers.py [--data DIR]
"""

import numpy as np
from figures import parse_data_directory, publish_figures, publish_table
from headlines import PEERS, measure_design

import pdelta

BOARDS = ("ulx3s-85f", "icebreaker")
PEER_UPDATES, PEER_LUTS = PEERS["backpropagation"]


def main() -> None:
    table = pdelta.read_table(next(parse_data_directory(__doc__).glob("*/pendigits*")))
    is_test_row = np.random.default_rng(0).random(len(table)) < 0.3
    model = pdelta.train(table[~is_test_row], layers=(32,), ramps=0, delays=(10, 4), replay=0).model
    accuracy = pdelta.score(model, table[is_test_row]).score
    results = {board: measure_design(f"layers-{board}", model, table, board) for board in BOARDS}
    rows = []
    for board, result in results.items():
        design, resources = result.built.design, result.built.design.resources
        rows.append(
            (
                *(board, design.plan, f"{design.clock_mhz:.1f} ({result.built.fmax_mhz:.1f})"),
                *(f"{result.cycles_per_sample:.1f}", f"{result.updates_per_second / 1e6:,.0f}"),
                f"{resources.luts:,} / {resources.dsps} / {resources.brams}",
            )
        )
    header = "board", "folding", "MHz (limit)", "cycles per sample", "M updates/s"
    publish_table("layers", (*header, "LUTs / DSPs / RAMs"), rows)

    ecp5 = results["ulx3s-85f"]
    updates, luts = ecp5.updates_per_second, ecp5.built.design.resources.luts
    figures = {
        "ECP5-85F, M updates/s per 1000 LUTs, link included": updates / luts / 1e3,
        "speed-up over the open backpropagation trainer": updates / PEER_UPDATES,
        "the same, per LUT": updates / luts / (PEER_UPDATES / PEER_LUTS),
        "accuracy on the 30% of rows held out, %": 100 * accuracy,
    }
    publish_figures("layer figures", figures)


if __name__ == "__main__":
    main()
