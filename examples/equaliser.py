"""A nonlinear channel, equalised by the circuit itself (docs/signals.md).

    python examples/equaliser.py [PLOT] [--build DIR]

Binary symbols pass through intersymbol interference, distortion and noise. The circuit starts
untrained, receives one value per clock, and learns from a preamble of known symbols. It is
simulated on every symbol and must equal the golden model, whose errors are then counted.
"""

import argparse
import copy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import pdelta
from pdelta.fpga.build import build
from pdelta.fpga.planner import Limits
from pdelta.verification import verify

TAPS, PREAMBLE_LENGTH, SYMBOL_COUNT, BOARD = 5, 500_000, 1_000_000, "ulx3s-85f"
FULL_SPEED = Limits(rate=100e6, clock_mhz=100)
initialise_model = partial(
    pdelta.train,
    samples=0,
    stage_samples=PREAMBLE_LENGTH // 9,
    learning_rate=2**-4,
    taps=TAPS,
    decision_delay=3,
    ramps=0,
    delay=20,
    replay=0,
)
"""With no samples, `train` only fits the input scaling and chooses the initial weights.

At one symbol per clock, there is no idle clock for replay.
"""


def simulate_channel(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    sent = rng.choice([-1, 1], PREAMBLE_LENGTH + SYMBOL_COUNT)
    signal = np.convolve(sent, [0.3482, 0.8704, 0.3482])[: len(sent)]
    signal += 0.2 * signal**2 - 0.1 * signal**3
    noise = rng.normal(size=len(signal)) * np.sqrt(np.mean(signal**2) / 10**1.6)  # 16 dB
    return pd.DataFrame({"received": signal + noise, "sent": sent})


def compute_linear_error_rate(
    table: pd.DataFrame, equaliser: LogisticRegression | RidgeClassifier
) -> float:
    """Return the error rate of a linear equaliser at its best decision delay."""
    taps = np.column_stack([np.roll(table.received, tap) for tap in range(TAPS)])
    rates = []
    for delay in range(1, TAPS):
        sent = np.roll(table.sent, delay)
        equaliser.fit(taps[:PREAMBLE_LENGTH], sent[:PREAMBLE_LENGTH])
        rates.append(1 - equaliser.score(taps[PREAMBLE_LENGTH:], sent[PREAMBLE_LENGTH:]))
    return min(rates)


def run_equaliser(
    model: pdelta.Model, table: pd.DataFrame, limits: Limits, verified_samples: int | None
) -> tuple[NDArray, NDArray]:
    """Return the masks of the wrong symbols after the preamble: adapting, and frozen."""
    preamble_labelled = table.assign(sent=table.sent.where(table.index < PREAMBLE_LENGTH))
    report = verify(model, preamble_labelled, board=BOARD, limits=limits, samples=verified_samples)
    if report.mismatches:
        raise RuntimeError(f"the circuit differs from the golden model: {report.first_mismatch}")
    parameters, learner = model.parameters, copy.deepcopy(model).learner
    inputs, sent = model.encode_inputs(table), model.encode_targets(table)
    learner.train(inputs[:PREAMBLE_LENGTH], sent[:PREAMBLE_LENGTH])
    adapting = frozen = learner.predict(inputs[PREAMBLE_LENGTH:])
    if parameters.decision_directed:
        adapting = learner.train(
            inputs[PREAMBLE_LENGTH:], np.full(SYMBOL_COUNT, parameters.own_decision)
        )
    return adapting != sent[PREAMBLE_LENGTH:], frozen != sent[PREAMBLE_LENGTH:]


def main(
    plot_path: str | Path = "equaliser.png",
    output_directory: str | Path | None = None,
    limits: Limits = FULL_SPEED,
    verified_samples: int | None = None,
    seed: int = 0,
) -> dict[str, float]:
    """Return the bit error rates. `verified_samples` limits the simulation; None is all symbols."""
    table = simulate_channel(seed)
    model = initialise_model(table[:2000], cores=11, rule="window", margin=0.06, resolution=2).model
    errors, _ = run_equaliser(model, table, limits, verified_samples)
    rates = {
        "linear, least squares": compute_linear_error_rate(table, RidgeClassifier(alpha=0)),
        "linear, logistic": compute_linear_error_rate(table, LogisticRegression(alpha=1e-3)),
        "11 cores": errors.mean(),
    }
    offset = np.interp(table.index, [PREAMBLE_LENGTH, len(table)], [0, 0.5])
    drifting = table.assign(received=table.received + offset)
    tracker = initialise_model(
        drifting[:2000], cores=3, rule="pdelta", margin=0.1, resolution=1, decision_directed=True
    ).model
    adapting, frozen = run_equaliser(tracker, drifting, limits, verified_samples)

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.bar_label(left.bar(list(rates), [100 * rate for rate in rates.values()]), fmt="%.3f")
    left.set(title="A stationary channel", ylabel="bit errors, %")
    for name, is_error in (("3 cores, frozen", frozen), ("3 cores, decision-directed", adapting)):
        segment_rates = is_error.reshape(20, -1).mean(axis=1)
        right.semilogy(np.arange(1, 21) / 20, 100 * segment_rates, label=name)
        rates[f"{name}, at the end of the drift"] = segment_rates[-4:].mean()
    right.set(title="A drifting offset", xlabel="million symbols after the preamble")
    right.legend()
    figure.savefig(plot_path)
    for name, rate in rates.items():
        print(f"{rate:8.3%}  {name}")
    if output_directory:
        design = build(model, BOARD, output_directory, limits, progress=print).design
        print(f"{design.samples_per_second / 1e6:g} M symbols/s in {design.resources}")
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plot_path", metavar="PLOT", nargs="?", default="equaliser.png")
    parser.add_argument(
        "--build", metavar="DIR", dest="output_directory", help="also build the 11 cores"
    )
    main(**vars(parser.parse_args()))
