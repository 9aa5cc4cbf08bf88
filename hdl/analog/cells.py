"""The cells of an analog core, as SPICE subcircuits.

A weight is the difference between two capacitor voltages. A step connects the capacitors to the
input through two resistors, straight or crossed, so increments and decrements pass through the same
devices and match by construction. Each step therefore also decays the weights. The decay is
parallel to the weight vector, so the normaliser cancels it.
"""

from pdelta.hdl.analog.design import Design
from pdelta.hdl.analog.subcircuit import Subcircuit

_SIDES = (("p", "n"), ("n", "p"))
"""Each side of a differential signal, with its opposite."""


def build_multiplier(design: Design) -> Subcircuit:
    description = "A Gilbert cell: the differential current from sp, sn is proportional to w*x."
    cell = Subcircuit(design, "multiplier", "wp wn xp xn sp sn", description)
    for side, opposite in _SIDES:
        cell.add_nfet(f"t{side}", f"w{side}", "0", design.weight_pair)
        cell.add_nfet("sn", f"x{side}", f"t{side}", design.input_pair)
        cell.add_nfet("sp", f"x{opposite}", f"t{side}", design.input_pair)
    return cell


def build_squarer(design: Design, name: str = "squarer", multiplicity: int = 1) -> Subcircuit:
    """Stacks with equal gates minus stacks with opposite gates, so that the common mode cancels."""
    description = "A squarer: the differential current from qp, qn is proportional to w*w."
    cell = Subcircuit(design, name, "wp wn qp qn", description)
    for side, opposite in _SIDES:
        for output, top in (("qn", side), ("qp", opposite)):
            cell.add_nfet(output, f"w{top}", f"t{side}{top}", design.squarer, multiplicity)
            cell.add_nfet(f"t{side}{top}", f"w{side}", "0", design.squarer, multiplicity)
    return cell


def build_sum_load(design: Design, name: str, synapse_count: int, fanout: int) -> Subcircuit:
    """The transistors carry the common-mode current, so the gain is the same for any size.

    The capacitance is proportional to `fanout`, the number of comparator inputs on the sum, so
    that every sum has the same kickback.
    """
    cell = Subcircuit(design, name, "sp sn", "Converts summed currents to a voltage.")
    for node in ("sp", "sn"):
        cell.add_pfet(node, "middle", "vdd", design.sum_load, synapse_count)
        cell.add_resistor(node, "middle", design.sum_resistor)
        cell.add_capacitor(node, fanout * design.kick_capacitor)
    return cell


def build_comparator(design: Design) -> Subcircuit:
    """Each input pair compares one side of a with that of b, so their common modes may differ."""
    description = "A clocked latch. While clock is high, above is high if a > b, otherwise below."
    cell = Subcircuit(design, "comparator", "ap an bp bn clock above below", description)
    for (side, opposite), output in zip(_SIDES, ("above", "below"), strict=True):
        cell.add_nfet(f"tail{side}", "clock", "0", design.comparator_tail)
        cell.add_nfet(f"d{side}", f"a{side}", f"tail{side}", design.comparator_pair)
        cell.add_nfet(f"d{opposite}", f"b{side}", f"tail{side}", design.comparator_pair)
        cell.add_nfet(f"latch{side}", f"latch{opposite}", f"d{side}", design.comparator_latch)
        cell.add_pfet(f"latch{side}", f"latch{opposite}", "vdd", design.comparator_latch)
        cell.add_pfet(f"latch{side}", "clock", "vdd")
        cell.add_pfet(f"d{side}", "clock", "vdd")
        cell.add_nand(output, [f"latch{side}"])  # Unequal loads on the latch would add an offset.
    return cell


def build_synapse(design: Design) -> Subcircuit:
    pins = "zp zn xp xn sp sn qp qn rp rn raise lower grow shrink load read"
    description = "A weight with its multiplier, squarer and update switches."
    cell = Subcircuit(design, "synapse", pins, description)
    cell.add_instance("product", "multiplier", "wp wn xp xn sp sn")
    cell.add_instance("square", "squarer", "wp wn qp qn")
    for side, opposite in _SIDES:
        weight = f"w{side}"
        cell.add_capacitor(weight, design.capacitor)
        cell.add_switch(f"z{side}", "load", weight)
        cell.add_resistor(f"z{side}", f"step{side}", design.step_resistor)
        cell.add_switch(f"step{side}", "raise", weight)
        cell.add_switch(f"step{opposite}", "lower", weight)
        # An amplified copy of the weight: growing pulls towards it, and reading takes no charge.
        cell.add_nfet(f"copy{side}", f"w{opposite}", "0", design.buffer_pair)
        cell.add_nfet("vdd", "vdd", f"copy{side}", design.buffer_load)
        cell.add_resistor(f"copy{side}", f"feedback{side}", design.grow_resistor)
        cell.add_switch(f"feedback{side}", "grow", weight)
        cell.add_switch(f"copy{side}", "read", f"r{side}")
    cell.add_resistor("wp", "discharge", design.shrink_resistor)
    cell.add_switch("discharge", "shrink", "wn")
    return cell


def build_divider(design: Design, core_count: int = 1) -> Subcircuit:
    """The resistance is divided by `core_count`, the load, so the settling time is constant."""
    cell = Subcircuit(
        design, "divider", "zp zn xp xn", "Level-shifts an input for the multipliers."
    )
    upper_ohms = design.divider_resistor / core_count
    for side in "pn":
        cell.add_resistor("vdd", f"x{side}", upper_ohms)
        cell.add_resistor(f"x{side}", f"z{side}", upper_ohms * (1 / design.divider_ratio - 1))
    return cell
