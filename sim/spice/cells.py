"""Measurements of single cells in ngspice: many copies per run, each with its own mismatch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.hdl.analog import cells
from pdelta.hdl.analog.process import Process
from pdelta.sim.spice.ngspice import start_ngspice

_BISECTION_COUNT = 11
_LEAKAGE_DURATIONS = np.geomspace(1e-3, 1e6, 10)
_LEAKAGE_OPTIONS = "option abstol=1e-16 method=gear"


class TransferCurves(NamedTuple):
    """A DC sweep over a grid of `weights` and `inputs`, which are in the model's units."""

    weights: NDArray
    inputs: NDArray
    products: NDArray
    squares: NDArray
    """`products` and `squares` are differential volts, indexed by [copy, grid point]."""
    common_mode: float
    """The mean voltage of the summing node."""


def measure_curves(
    process: Process,
    copy_count: int = 1,
    *,
    synapse_count: int = 1,
    point_count: int = 9,
    seed: int | None = None,
) -> TransferCurves:
    """Sweep weight and input from −1 to 1. Without a `seed` there is no mismatch."""
    deck = process.build_header(mismatch=seed is not None)
    deck += _build_sums(process, copy_count, synapse_count)
    deck += _force_weights(process, copy_count, synapse_count)
    outputs = _list_sum_vectors("s", copy_count) + _list_sum_vectors("q", copy_count)
    step = 2 / (point_count - 1)
    with start_ngspice(deck, seed) as ngspice:
        ngspice.execute(f"dc vw -1 1.0001 {step} vz -1 1.0001 {step}")
        table = ngspice.read_vectors(["v(z)", "v(sp0)", *outputs])
    products, squares = np.split(table[3:], 2)
    return TransferCurves(table[0], table[1], products, squares, float(table[2].mean()))


def measure_noise(process: Process, synapse_count: int) -> float:
    """Return the RMS noise voltage of a sum of products, from 1 Hz to 1 GHz."""
    deck = process.build_header(mismatch=False) + _build_sums(process, 1, synapse_count)
    with start_ngspice(deck + _force_weights(process, 1, synapse_count)) as ngspice:
        ngspice.execute("noise v(sp0,sn0) vz dec 5 1 1g", "setplot noise1")
        hertz, density = ngspice.read_vectors(["onoise_spectrum"])
    return float(np.sqrt(np.trapezoid(density**2 * hertz, np.log(hertz))))


def measure_comparator_offsets(
    process: Process, copy_count: int, common_mode: float, seed: int
) -> NDArray:
    """Return each copy's input offset voltage, by bisection over successive clock cycles."""
    design = process.design
    period, edge = design.period, design.period / 200
    lines = [str(cells.build_comparator(design)), f"vb b 0 {common_mode}"]
    timing = f"{period / 2} {edge} {edge} {period / 4} {period}"
    lines.append(f"vclock clock 0 pulse(0 {design.supply} {timing})")
    for i in range(copy_count):
        lines += [f"vd{i} d{i} 0 0", f"ep{i} ap{i} b d{i} 0 0.5", f"en{i} an{i} b d{i} 0 -0.5"]
        lines.append(f"x{i} ap{i} an{i} b b clock above{i} below{i} vdd pdelta_comparator")
    deck = process.build_header(mismatch=True) + "\n".join([*lines, ""])
    transient = f"tran {period / 20} {period * _BISECTION_COUNT}"
    outputs = [f"v(above{i})" for i in range(copy_count)]
    offsets, first_step = np.zeros(copy_count), design.weight_volts / 4
    with start_ngspice(deck, seed) as ngspice:
        for cycle in range(_BISECTION_COUNT):
            ngspice.run_transient(transient, until=(cycle + 0.65) * period)
            is_above = ngspice.read_last_values(outputs) > design.supply / 2
            offsets -= np.where(is_above, first_step, -first_step) / 2**cycle
            ngspice.execute(*(f"alter vd{i} dc={volts}" for i, volts in enumerate(offsets)))
    return offsets


def measure_decay_time(process: Process, copy_count: int, weight: float, seed: int) -> float:
    """Return the seconds until the mean product of `weight` and an input of ½ falls to 1/e.

    The result is at most the longest simulated duration.
    """
    with start_ngspice(_build_leakage_deck(process, copy_count, weight), seed) as ngspice:
        ngspice.execute("alter vz dc=0.5", _LEAKAGE_OPTIONS)
        for seconds in _LEAKAGE_DURATIONS:
            ngspice.execute(f"tran {seconds / 100} {seconds}")
            table = ngspice.read_vectors(_list_sum_vectors("s", copy_count))
            times, mean = table[0], table[1:].mean(axis=0)
            if (decayed_times := times[mean < mean[0] / np.e]).size:
                return float(decayed_times[0])
    return float(times[-1])


def measure_drift(process: Process, copy_count: int, seconds: float, seed: int) -> NDArray:
    """Return each copy's weight `seconds` after it was 0."""
    with start_ngspice(_build_leakage_deck(process, copy_count, 0), seed) as ngspice:
        ngspice.execute(_LEAKAGE_OPTIONS, f"tran {seconds / 100} {seconds}")
        table = ngspice.read_vectors([f"v(xw{i}_0.wp,xw{i}_0.wn)" for i in range(copy_count)])
    return table[1:, -1] / process.design.weight_volts


def measure_rail(process: Process) -> float:
    """Return the weight at which increments with an input of 1 saturate."""
    design = process.design
    deck = process.build_header(mismatch=False) + _build_sums(process, 1, 1, raise_node="vdd")
    seconds = 10 * design.step_resistor * design.capacitor
    with start_ngspice(deck + _initialise_weights(process, 1, 0)) as ngspice:
        ngspice.execute("alter vz dc=1", f"tran {seconds / 100} {seconds}")
        return float(ngspice.read_vectors(["v(xw0_0.wp,xw0_0.wn)"])[1, -1] / design.weight_volts)


def _build_sums(
    process: Process, copy_count: int, synapse_count: int, raise_node: str = "0"
) -> str:
    """Return `copy_count` sums of `synapse_count` synapses. At node z, 1 V is an input of 1."""
    design = process.design
    subcircuits = (
        cells.build_multiplier(design),
        cells.build_squarer(design),
        cells.build_synapse(design),
        cells.build_divider(design),
        cells.build_sum_load(design, "sum", synapse_count, fanout=4),
    )
    lines = [
        *map(str, subcircuits),
        "vz z 0 0 ac 1",
        f"vcm cm 0 {design.common_mode}",
        f"ezp zp cm z 0 {design.input_volts / 2}",
        f"ezn zn cm z 0 {-design.input_volts / 2}",
    ]
    for i in range(copy_count):
        lines.append(f"xd{i} zp zn xp{i} xn{i} vdd pdelta_divider")
        lines += [f"x{node}{i} {node}p{i} {node}n{i} vdd pdelta_sum" for node in "sq"]
        pins = f"zp zn xp{i} xn{i} sp{i} sn{i} qp{i} qn{i} 0 0 {raise_node} 0 0 0 0 0 vdd"
        lines += [f"xw{i}_{j} {pins} pdelta_synapse" for j in range(synapse_count)]
    return "\n".join([*lines, ""])


def _force_weights(process: Process, copy_count: int, synapse_count: int) -> str:
    """Return sources that force each sum's first weight to node w, and the other weights to 0.

    The common mode is the equilibrium under training: steps pull it to that of the inputs, and
    growing pulls about equally to that of the buffer.
    """
    lines = ["vw w 0 0"]
    for i, j in np.ndindex(copy_count, synapse_count):
        level, buffer = f"level{i}_{j}", f"xw{i}_{j}.copy"
        lines.append(f"b{level} {level} 0 v=v(cm)/2+(v({buffer}p)+v({buffer}n))/4")
        for side, sign in (("p", 1), ("n", -1)):
            gain = sign * process.design.weight_volts / 2 * (j == 0)
            lines.append(f"ew{side}{i}_{j} xw{i}_{j}.w{side} {level} w 0 {gain}")
    return "\n".join([*lines, ""])


def _initialise_weights(process: Process, copy_count: int, weight: float) -> str:
    """Return initial conditions that start each sum's first weight at `weight`."""
    design = process.design
    return "".join(
        f".ic v(xw{i}_0.w{side})={design.common_mode + sign * weight * design.weight_volts / 2}\n"
        for i in range(copy_count)
        for side, sign in (("p", 1), ("n", -1))
    )


def _build_leakage_deck(process: Process, copy_count: int, weight: float) -> str:
    deck = process.build_header(mismatch=True, gmin=1e-19) + _build_sums(process, copy_count, 1)
    return deck + _initialise_weights(process, copy_count, weight)


def _list_sum_vectors(node: str, copy_count: int) -> list[str]:
    return [f"v({node}p{i},{node}n{i})" for i in range(copy_count)]
