"""A builder of SPICE subcircuits from transistors, resistors and capacitors."""

from collections.abc import Callable, Sequence

from pdelta.hdl.analog.design import Design, Size

_DIFFUSION_LENGTH = 0.29
"""The length in µm of a source or drain with one row of contacts."""


def expand_pairs(*names: str) -> str:
    """Return the p and n nodes of each differential signal."""
    return " ".join(f"{name}p {name}n" for name in names)


class Subcircuit:
    """The subcircuit `pdelta_<name>`, with the supply `vdd` after `pins`. `str` gives its text."""

    def __init__(self, design: Design, name: str, pins: str, description: str) -> None:
        self._design = design
        self._lines = [f"* {description}", f".subckt pdelta_{name} {pins} vdd"]

    def __str__(self) -> str:
        return "\n".join([*self._lines, ".ends", ""])

    def add_instance(self, name: str, subcircuit: str, pins: str) -> None:
        self._lines.append(f"x{name} {pins} vdd pdelta_{subcircuit}")

    def add_nfet(
        self, drain: str, gate: str, source: str, size: Size | None = None, multiplicity: int = 1
    ) -> None:
        design, pins = self._design, f"{drain} {gate} {source} 0"
        self._add_transistor(pins, design.nfet, size or design.logic_n, multiplicity)

    def add_pfet(
        self, drain: str, gate: str, source: str, size: Size | None = None, multiplicity: int = 1
    ) -> None:
        design, pins = self._design, f"{drain} {gate} {source} vdd"
        self._add_transistor(pins, design.pfet, size or design.logic_p, multiplicity)

    def add_switch(self, node_a: str, gate: str, node_b: str) -> None:
        self.add_nfet(node_a, gate, node_b, self._design.switch)

    def add_capacitor(self, node: str, farads: float) -> None:
        self._add_passive("c", node, "0", farads)

    def add_resistor(self, node_a: str, node_b: str, ohms: float) -> None:
        self._add_passive("r", node_a, node_b, ohms)
        if stray_farads := ohms * self._design.stray_per_ohm / 2:
            for node in (node_a, node_b):
                self._add_element("c", f"{node} 0 {stray_farads:g}")

    def add_nand(self, output: str, inputs: Sequence[str]) -> None:
        _add_series(self.add_nfet, output, inputs, "0", f"{output}_")
        for gate in inputs:
            self.add_pfet(output, gate, "vdd")

    def add_or_and_invert(self, output: str, terms: Sequence[Sequence[str]]) -> None:
        """Add one CMOS gate whose output is high when all the inputs of any term are low."""
        if not terms:
            self.add_nfet(output, "vdd", "0")
            return
        nodes = [output, *(f"{output}_n{index}" for index in range(1, len(terms))), "0"]
        for index, term in enumerate(terms):
            _add_series(self.add_pfet, output, term, "vdd", f"{output}_p{index}_")
            for gate in term:
                self.add_nfet(nodes[index], gate, nodes[index + 1])

    def _add_element(self, prefix: str, text: str) -> None:
        self._lines.append(f"{prefix}{len(self._lines) - 1} {text}")

    def _add_transistor(self, pins: str, model: str, size: Size, multiplicity: int) -> None:
        width, length = size
        area, perimeter = width * _DIFFUSION_LENGTH, 2 * (width + _DIFFUSION_LENGTH)
        geometry = f"w={width:g} l={length:g} ad={area:g} as={area:g}"
        geometry += f" pd={perimeter:g} ps={perimeter:g}"
        if multiplicity > 1:
            geometry += f" m={multiplicity} mult={multiplicity}"
        self._add_element("xm", f"{pins} {model} {geometry}")

    def _add_passive(self, prefix: str, node_a: str, node_b: str, value: float) -> None:
        deviation = f"{self._design.passive_mismatch:g}*mc_mm_switch*agauss(0,1,1)"
        self._add_element(prefix, f"{node_a} {node_b} {{{value:g}*(1+{deviation})}}")


def _add_series(
    add_transistor: Callable[[str, str, str], None],
    output: str,
    gates: Sequence[str],
    rail: str,
    node_prefix: str,
) -> None:
    """Add a stack from `output` to `rail`, with a transistor for each of `gates`."""
    nodes = [output, *(f"{node_prefix}{index}" for index in range(1, len(gates))), rail]
    for index, gate in enumerate(gates):
        add_transistor(nodes[index], gate, nodes[index + 1])
