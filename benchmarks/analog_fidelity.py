"""The error of the behavioural model against ngspice, on runs that it was not fitted to.

python benchmarks/analog_fidelity.py
"""

from dataclasses import replace

import numpy as np

from pdelta import Parameters
from pdelta.analog.fidelity import measure_curve_error, measure_weight_errors
from pdelta.analog.files import read_imperfections
from pdelta.analog.pdk import find_process
from pdelta.sim.spice.chip import simulate_open_loop

STEP_COUNT, SEEDS = 100, range(1, 9)
ONE_CORE = Parameters(features=2, cores=1, learning_rate=2**-5, rate_floor=2**-6, stage_samples=60)
CASES = {
    "a step with each sample": replace(ONE_CORE, margin=3),
    "the window rule": ONE_CORE,
    "the paper's rule": replace(ONE_CORE, rule="pdelta"),
}


def main() -> None:
    process, imperfections = find_process(), read_imperfections()
    print("The maximum error, in % of a weight or product of 1")
    print(f"{'synapse curve':28}{measure_curve_error(process, imperfections):6.1%}")
    for name, parameters in CASES.items():
        runs = [
            measure_weight_errors(parameters, process, imperfections, STEP_COUNT, seed)
            for seed in SEEDS
        ]
        errors, weight_changes = np.transpose(runs)
        print(
            f"{name:28}{errors.min():6.1%} to {errors.max():.1%}, median {np.median(errors):.1%}; "
            f"a weight changes by {np.median(weight_changes):.2f}",
            flush=True,
        )

    print("The norm under a neutral broadcast, with mismatch")
    parameters, initial_weights = (
        replace(ONE_CORE, cores=2),
        np.array([[0.5], [1.5]]) * [0.6, -0.48, 0.64],
    )
    cores = simulate_open_loop(
        parameters, process, initial_weights, np.zeros((16, 2)), [0] * 16, 2**-3, seed=1
    )
    initial_norms, final_norms = np.linalg.norm([cores.before[0], cores.after[-1]], axis=2)
    print(f"from {initial_norms.round(2)} to {final_norms.round(2)} in 16 samples at a rate of 1/8")


if __name__ == "__main__":
    main()
