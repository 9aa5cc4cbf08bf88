"""The planner's resource estimates compared with synthesis, on random learners.

python benchmarks/estimates.py [--layers]                          designs it was not fitted to
python benchmarks/estimates.py [--layers] --calibrate ice40|ecp5   new weights for pdelta/fpga
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from figures import create_parser, publish_table
from scipy.optimize import nnls

from pdelta.constraints import Board, Resources, load_board
from pdelta.fpga.costs.registry import get_learner_cost
from pdelta.fpga.families import get_backend
from pdelta.fpga.flow import Netlist
from pdelta.fpga.planner import Estimate, Limits, choose
from pdelta.fpga.resources import compute_part_sizes
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.golden.registry import get_kind
from pdelta.hdl.serial.learner import SerialLearner
from pdelta.hdl.technology.registry import get_family

BOARDS = {
    "ice40": ("icestick", "icebreaker", "icebreaker", "ice40-hx8k"),
    "ecp5": ("ulx3s-25f", "ulx3s-85f"),
}
LUT_BUDGETS = {"ice40": (1200, 5500), "ecp5": (1500, 10000)}
REGULARISATION = 0.05
NETWORK_LUT_BUDGETS = {"ice40": (3000, 7000), "ecp5": (2500, 9000)}


def choose_randomly[Choice](rng: np.random.Generator, *choices: Choice) -> Choice:
    return choices[rng.integers(len(choices))]


def generate_perceptron_design(family: str, seed: int) -> tuple[Board, Estimate]:
    """Return the planner's design for a random parallel perceptron under a random LUT budget."""
    rng = np.random.default_rng(seed)
    while True:
        widths = choose_randomly(
            rng, (8, 16, 12), (8, 16, 12), (4, 13, 7), (6, 14, 8), (12, 20, 12)
        )
        cores = choose_randomly(rng, 1, 3, 3, 5, 7, 15, 31, 63)
        features, classes = int(2 ** rng.uniform(1, 7.5)), choose_randomly(rng, 0, 2, 2, 2, 3, 10)
        rule, margin_step = choose_randomly(
            rng, ("window", 1), ("window", 1), ("pdelta", 1), ("pdelta", 0.5)
        )
        parameters = Parameters(
            features=features,
            classes=classes,
            cores=cores,
            resolution=(cores + 2) // 3,
            rule=rule,
            margin_step=margin_step,
            delay=choose_randomly(rng, 4, 8, 16),
            sweep_weights=choose_randomly(rng, 1, 1, 1, 2),
            counter_bits=choose_randomly(rng, 8, 32, 32),
            input_bits=widths[0],
            weight_bits=widths[1],
            product_bits=widths[2],
        )
        board = load_board(choose_randomly(rng, *BOARDS[family]))
        limits = Limits(
            luts=int(rng.uniform(*LUT_BUDGETS[family])), dsps=choose_randomly(rng, None, None, 0)
        )
        if seed % 5 == 0:  # Selects the smallest design, which is not pipelined.
            limits = replace(limits, rate=1)
        if (design := choose(parameters, board, limits)).fits:
            return board, design


def generate_network_design(family: str, seed: int) -> tuple[Board, Estimate]:
    """Return the planner's design for a random multi-layer learner under a random LUT budget."""
    rng = np.random.default_rng(seed)
    while True:
        widths = choose_randomly(rng, (8, 16, 12, 12), (8, 16, 12, 12), (6, 14, 8, 10))
        parameters = LocalParameters(
            features=int(2 ** rng.uniform(1, 6.5)),
            classes=choose_randomly(rng, 0, 2, 3, 10),
            layers=tuple(
                choose_randomly(rng, 4, 8, 16, 32) for _ in range(choose_randomly(rng, 1, 1, 2))
            ),
            input_bits=widths[0],
            weight_bits=widths[1],
            product_bits=widths[2],
            error_bits=widths[3],
        )
        board = load_board(choose_randomly(rng, *BOARDS[family]))
        limits = Limits(
            luts=int(rng.uniform(*NETWORK_LUT_BUDGETS[family])),
            dsps=choose_randomly(rng, None, None, 4),
        )
        if (design := choose(parameters, board, limits)).fits:
            return board, design


def synthesise_design(board: Board, design: Estimate) -> Resources:
    parameters = design.plan.parameters
    pll = get_family(board.chip.family).find_pll_setting(board.clock_mhz, 48)
    weights = np.random.default_rng(0).normal(size=parameters.weight_shape)
    state = get_kind(parameters).state.start(parameters, weights / np.sqrt(parameters.inputs))
    top = SerialLearner(parameters, state, design.plan.folding, clocks_per_bit=48)
    return Netlist(board, pll, top).pack()


def compare_designs(
    family: str, use_layers: bool, first_seed: int, count: int
) -> Iterator[tuple[Estimate, Resources]]:
    """Yield estimates with their synthesised resources; fewer networks, which take longer."""
    generate_design = generate_network_design if use_layers else generate_perceptron_design
    for seed in range(first_seed, first_seed + (count // 4 + 1 if use_layers else count)):
        board, design = generate_design(family, seed)
        actual, plan, estimated = synthesise_design(board, design), design.plan, design.resources
        print(
            f"{board.name:11} {plan!s:50} "
            f"LUTs {estimated.luts:5} / {actual.luts:5}"
            f" ({estimated.luts / actual.luts - 1:+4.0%})  "
            f"DSPs {estimated.dsps:3} / {actual.dsps:3}  "
            f"RAMs {estimated.brams:3} / {actual.brams:3}",
            flush=True,
        )
        yield design, actual


def calibrate_weights(family: str, use_layers: bool) -> None:
    designs, actual = zip(*compare_designs(family, use_layers, 0, 32), strict=True)
    lut_weights = get_backend(family).lut_weights[get_learner_cost(designs[0].plan.parameters).name]
    part_sizes = [compute_part_sizes(design.plan, link=True) for design in designs]
    contributions = np.array(
        [[sizes[name] * weight for name, weight in lut_weights.items()] for sizes in part_sizes]
    )
    contributions /= [[resources.luts] for resources in actual]
    # Few designs for many components: regularise each weight towards its current value.
    system = np.vstack([contributions, REGULARISATION * np.eye(len(lut_weights))])
    factors, _ = nnls(
        system, np.r_[np.ones(len(actual)), np.full(len(lut_weights), REGULARISATION)]
    )
    errors = contributions @ factors - 1
    fitted = {
        name: round(float(weight * factor), 2)
        for (name, weight), factor in zip(lut_weights.items(), factors, strict=True)
    }
    print(f"{family}: errors from {errors.min():+.0%} to {errors.max():+.0%} with\n{fitted}")


def summarise_errors(family: str, use_layers: bool) -> tuple[str, int, str, int]:
    results = [
        (design.resources, actual)
        for design, actual in compare_designs(family, use_layers, 1000, 10)
    ]
    max_error = max(abs(estimated.luts / actual.luts - 1) for estimated, actual in results)
    exact_count = sum(
        (estimated.dsps, estimated.brams) == (actual.dsps, actual.brams)
        for estimated, actual in results
    )
    return family, len(results), f"{100 * max_error:.1f}", exact_count


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--calibrate", choices=BOARDS, metavar="FAMILY")
    parser.add_argument("--layers", action="store_true", help="use multi-layer learners")
    options = parser.parse_args()
    if options.calibrate:
        calibrate_weights(options.calibrate, options.layers)
        return
    header = "family", "designs", "maximum error in LUTs, %", "designs with exact DSPs and RAMs"
    rows = [summarise_errors(family, options.layers) for family in BOARDS]
    publish_table("estimates of layers" if options.layers else "estimates", header, rows)


if __name__ == "__main__":
    main()
