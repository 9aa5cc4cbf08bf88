"""The netlist of n analog cores of d synapses. A core's gates derive from the rule's step table."""

import math
from itertools import groupby

from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import Broadcast
from pdelta.hdl.analog import cells
from pdelta.hdl.analog.design import Design
from pdelta.hdl.analog.subcircuit import Subcircuit, expand_pairs

_REGIONS = ((0, 0), (0, 1), (1, 1), (1, 0))
"""The step table's [positive][inside] indices, by ascending dot product."""
_THRESHOLDS = ("low", "zero", "high")
"""The comparators between these regions, at −margin, 0 and +margin."""
_REPLICA_SQUARER_COUNT = 4
"""A norm reference is distributed over this many squarers, so that it is not compressed."""


def get_step_sizes(parameters: Parameters) -> list[float]:
    """Return the distinct step sizes. Each has a pulse pin, and the last also trims the norm."""
    sizes = {abs(step) for rows in parameters.step_table for row in rows for step in row}
    return sorted(sizes - {0}) or [1.0]


def compute_references(parameters: Parameters, design: Design) -> dict[str, float]:
    """Return the differential DC voltages from which replica cells derive the thresholds."""
    margin_root = math.sqrt(parameters.margin)
    unit_norm_volts = design.weight_volts / math.sqrt(_REPLICA_SQUARER_COUNT)
    return {
        "marginw": margin_root * design.weight_volts,
        "marginz": margin_root * design.input_volts,
        "short": (1 - design.norm_band) * unit_norm_volts,
        "long": (1 + design.norm_band) * unit_norm_volts,
    }


def derive_step_terms(parameters: Parameters, direction: int) -> list[tuple[str, ...]]:
    """Return the active-low product terms under which a core steps in `direction` (±1).

    A term covers adjacent regions with the same step. It has a strobe, and the comparator outputs
    that are high outside those regions.
    """
    terms, sizes = [], get_step_sizes(parameters)
    for broadcast in Broadcast:
        steps = [parameters.step_table[broadcast][sign][inside] for sign, inside in _REGIONS]
        for step, group in groupby(range(len(steps)), steps.__getitem__):
            if step * direction > 0:
                regions = list(group)
                term = [f"{broadcast.name.lower()}{sizes.index(abs(step))}_n"]
                term += [f"below_{threshold}" for threshold in _THRESHOLDS[: regions[0]][-1:]]
                term += [f"above_{threshold}" for threshold in _THRESHOLDS[regions[-1] :][:1]]
                terms.append(tuple(term))
    return terms


def list_chip_pins(parameters: Parameters, design: Design) -> str:
    """Return the pins of `pdelta_chip`, except the supply. docs/analog.md describes them."""
    pin_counts = {
        "pulse": len(get_step_sizes(parameters)),
        **dict.fromkeys(("up", "down"), parameters.committees),
        **dict.fromkeys(("load", "read", "positive"), parameters.total_cores),
    }
    digital = " ".join(f"{name}{i}" for name, count in pin_counts.items() for i in range(count))
    references = expand_pairs(*compute_references(parameters, design))
    return f"{_list_column_nodes(parameters, 'zr')} {references} clock {digital}"


def build_netlist(parameters: Parameters, design: Design) -> str:
    """Return the subcircuit `pdelta_chip` and its cells, which have no behavioural sources."""
    core_count = parameters.total_cores
    subcircuits = (
        cells.build_multiplier(design),
        cells.build_squarer(design),
        cells.build_squarer(design, "unit_squarer", _REPLICA_SQUARER_COUNT),
        cells.build_synapse(design),
        cells.build_divider(design, core_count),
        cells.build_comparator(design),
        cells.build_sum_load(design, "dot_sum", parameters.inputs, fanout=4),
        cells.build_sum_load(design, "square_sum", parameters.inputs, fanout=2),
        cells.build_sum_load(design, "margin_sum", 1, fanout=2 * core_count),
        cells.build_sum_load(design, "unit_sum", _REPLICA_SQUARER_COUNT, fanout=core_count),
        _build_core(parameters, design),
        _build_decoder(parameters, design),
        _build_chip(parameters, design),
    )
    return "\n".join(map(str, subcircuits))


def _list_strobes(parameters: Parameters) -> list[str]:
    return sorted({term[0] for sign in (1, -1) for term in derive_step_terms(parameters, sign)})


def _list_pulses(parameters: Parameters) -> list[str]:
    return [f"pulse{index}" for index in range(len(get_step_sizes(parameters)))]


def _list_column_nodes(parameters: Parameters, prefixes: str) -> str:
    return expand_pairs(*(f"{prefix}{j}" for prefix in prefixes for j in range(parameters.inputs)))


def _list_shared_nodes(parameters: Parameters) -> str:
    """Return the nodes that connect to every core."""
    thresholds = expand_pairs("margin", "norm_min", "norm_max")
    return f"{_list_column_nodes(parameters, 'zxr')} {thresholds} clock"


def _build_core(parameters: Parameters, design: Design) -> Subcircuit:
    strobes = " ".join(_list_strobes(parameters))
    pins = f"{_list_shared_nodes(parameters)} trim_n {strobes} load read above_zero"
    cell = Subcircuit(design, "core", pins, "A perceptron with its update logic and normaliser.")
    for j in range(parameters.inputs):
        nodes = expand_pairs(f"z{j}", f"x{j}", "dot", "squares", f"r{j}")
        cell.add_instance(f"w{j}", "synapse", f"{nodes} raise lower grow shrink load read")
    cell.add_instance("dot", "dot_sum", expand_pairs("dot"))
    cell.add_instance("squares", "square_sum", expand_pairs("squares"))
    for name, signal, threshold in (
        ("low", "dot", "marginn marginp"),
        ("zero", "dot", "dotn dotp"),
        ("high", "dot", expand_pairs("margin")),
        ("norm_min", "squares", expand_pairs("norm_min")),
        ("norm_max", "squares", expand_pairs("norm_max")),
    ):
        outputs = f"above_{name} below_{name}"
        cell.add_instance(name, "comparator", f"{expand_pairs(signal)} {threshold} clock {outputs}")
    cell.add_or_and_invert("raise", derive_step_terms(parameters, 1))
    cell.add_or_and_invert("lower", derive_step_terms(parameters, -1))
    cell.add_or_and_invert("grow", [("trim_n", "above_norm_min")])
    cell.add_or_and_invert("shrink", [("trim_n", "below_norm_max")])
    return cell


def _build_decoder(parameters: Parameters, design: Design) -> Subcircuit:
    """With both broadcast bits high no strobe is asserted, since raise and lower would conflict."""
    pulses, strobes = _list_pulses(parameters), _list_strobes(parameters)
    pins = " ".join(["up down", *pulses, *strobes, "trim_n"])
    cell = Subcircuit(design, "decoder", pins, "Gates each pulse with the broadcasts that use it.")
    cell.add_nand("not_up", ["up"])
    cell.add_nand("not_down", ["down"])
    cell.add_nand("trim_n", pulses[-1:])
    for broadcast, literals in (
        ("neutral", ["not_up", "not_down"]),
        ("up", ["up", "not_down"]),
        ("down", ["not_up", "down"]),
    ):
        for index, pulse in enumerate(pulses):
            if (strobe := f"{broadcast}{index}_n") in strobes:
                cell.add_nand(strobe, [pulse, *literals])
    return cell


def _build_chip(parameters: Parameters, design: Design) -> Subcircuit:
    description = f"{parameters.total_cores} cores of {parameters.inputs} synapses."
    cell = Subcircuit(design, "chip", list_chip_pins(parameters, design), description)
    for j in range(parameters.inputs):
        cell.add_instance(f"input{j}", "divider", expand_pairs(f"z{j}", f"x{j}"))
    cell.add_instance("marginz", "divider", expand_pairs("marginz", "marginx"))
    cell.add_instance("margin", "multiplier", expand_pairs("marginw", "marginx", "margin"))
    cell.add_instance("margin_sum", "margin_sum", expand_pairs("margin"))
    for reference, threshold in (("short", "norm_min"), ("long", "norm_max")):
        cell.add_instance(threshold, "unit_squarer", expand_pairs(reference, threshold))
        cell.add_instance(f"{threshold}_sum", "unit_sum", expand_pairs(threshold))
    pulses, shared_nodes = " ".join(_list_pulses(parameters)), _list_shared_nodes(parameters)
    for committee in range(parameters.committees):
        strobes = " ".join(f"c{committee}_{strobe}" for strobe in _list_strobes(parameters))
        trim, broadcast = f"c{committee}_trim_n", f"up{committee} down{committee}"
        cell.add_instance(
            f"decoder{committee}", "decoder", f"{broadcast} {pulses} {strobes} {trim}"
        )
        for core in range(committee * parameters.cores, (committee + 1) * parameters.cores):
            core_pins = f"load{core} read{core} positive{core}"
            cell.add_instance(f"core{core}", "core", f"{shared_nodes} {trim} {strobes} {core_pins}")
    return cell
