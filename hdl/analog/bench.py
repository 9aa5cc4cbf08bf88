"""A SPICE testbench for the chip: ideal sources for the inputs, references, clock and pulses."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import Broadcast
from pdelta.hdl.analog.chip import build_netlist, compute_references, get_step_sizes, list_chip_pins
from pdelta.hdl.analog.process import Process

_CLOCK_RISE, _SIGNS_VALID, _PULSE_START, _CLOCK_FALL = 0.65, 0.75, 0.85, 0.9
"""Phases of a sample, in periods. The update pulse's width delays `_CLOCK_FALL`."""
_SLOW_EDGE, _CLOCK_EDGE, _FAST_EDGE = 2e-8, 5e-9, 1e-9
_LOAD_PERIODS = 2


class SampleTimes(NamedTuple):
    start: float
    signs_valid: float
    """The comparators have resolved, and the broadcast may change."""
    end: float


class Bench:
    """A stimulus of weight loads, samples and reads, appended in order and rendered as a deck."""

    def __init__(self, parameters: Parameters, process: Process) -> None:
        self.parameters, self.process, self._design = parameters, process, process.design
        self.sample_times: list[SampleTimes] = []
        self._end_time = 0.0
        self._waveforms: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def load_weights(self, weights: ArrayLike) -> None:
        """Write each core's weights from the input pins, through its load switches."""
        for core, row in enumerate(np.asarray(weights, float)):
            self._drive_inputs(row * self._design.weight_volts)
            end = self._end_time + _LOAD_PERIODS * self._design.period
            self._add_pulse(f"load{core}", self._end_time, end - 3 * _SLOW_EDGE)
            self._end_time = end

    def read_weights(self, core: int) -> float:
        """Connect a core's buffered weights to the read pins; return the time to sample them."""
        start, self._end_time = self._end_time, self._end_time + self._design.period
        self._add_pulse(f"read{core}", start, self._end_time - 2 * _SLOW_EDGE)
        return self._end_time - 3 * _SLOW_EDGE

    def add_sample(self, inputs: ArrayLike, rate: float, broadcasts: ArrayLike = ()) -> SampleTimes:
        """Append a sample. `inputs` excludes the bias input; a `rate` of 0 disables learning.

        `broadcasts` has an entry per committee. If it is empty, the simulation must drive them.
        """
        design, start = self._design, self._end_time
        self._drive_inputs(np.append(inputs, -1) * design.input_volts)
        signs_valid = start + _SIGNS_VALID * design.period
        for committee, broadcast in enumerate(np.ravel(broadcasts)):
            for bit in (Broadcast.UP, Broadcast.DOWN):
                volts = design.supply * bool(broadcast & bit)
                self._add_edge(f"{bit.name.lower()}{committee}", signs_valid, volts)
        pulse_start, width = start + _PULSE_START * design.period, 0.0
        for index, size in enumerate(get_step_sizes(self.parameters) if rate else ()):
            width = design.compute_pulse_width(rate * size)
            self._add_pulse(f"pulse{index}", pulse_start, pulse_start + width, _FAST_EDGE)
        self._add_edge("clock", start + _CLOCK_RISE * design.period, design.supply, _CLOCK_EDGE)
        # A breakpoint, so that ngspice has a time point to pause at.
        self._waveforms["clock"].append((signs_valid, design.supply))
        self._add_edge("clock", start + _CLOCK_FALL * design.period + width, 0.0, _CLOCK_EDGE)
        self._end_time += design.period + width
        self.sample_times.append(SampleTimes(start, signs_valid, self._end_time))
        return self.sample_times[-1]

    @property
    def weight_vectors(self) -> list[str]:
        """The voltages of both capacitors of each weight, core by core."""
        indices = np.ndindex(self.parameters.total_cores, self.parameters.inputs)
        return [f"v(xchip.xcore{i}.xw{j}.w{side})" for i, j in indices for side in "pn"]

    @property
    def sign_vectors(self) -> list[str]:
        """The voltage of each core's sign bit."""
        return [f"v(positive{core})" for core in range(self.parameters.total_cores)]

    @property
    def driven_pins(self) -> list[str]:
        """The pins that an ideal source drives."""
        pins, read_pins = list_chip_pins(self.parameters, self._design).split(), self._read_pins
        return [pin for pin in pins if pin not in read_pins and not pin.startswith("positive")]

    @property
    def transient_command(self) -> str:
        """The ngspice command that simulates the entire stimulus."""
        max_step = self._design.period / 5
        return f"tran {max_step:g} {self._end_time:.12g} 0 {max_step:g}"

    def build_deck(self, *, mismatch: bool, netlist_file: str | None = None) -> str:
        """Return a deck without an analysis. It includes `netlist_file`, or inlines the netlist."""
        parameters, design = self.parameters, self._design
        lines = [
            self.process.build_header(mismatch=mismatch),
            f".include {netlist_file}" if netlist_file else build_netlist(parameters, design),
            f"xchip {list_chip_pins(parameters, design)} vdd pdelta_chip",
        ]
        reference_volts = {
            f"{name}{side}": design.common_mode + sign * volts / 2
            for name, volts in compute_references(parameters, design).items()
            for side, sign in (("p", 1), ("n", -1))
        }
        for pin in self.driven_pins:
            if waveform := self._waveforms.get(pin):
                points = "".join(f"\n+ {time:.12g} {volts:.6g}" for time, volts in waveform)
                lines.append(f"v{pin} {pin} 0 pwl({points})")
            elif pin.startswith(("up", "down")):
                # `alter` steps a source instantly; the resistor limits the slew rate at the pin.
                lines.append(f"v{pin} {pin}_source 0 0\nr{pin} {pin}_source {pin} 1meg")
            else:
                volts = reference_volts.get(pin, self._get_idle_volts(pin))
                lines.append(f"v{pin} {pin} 0 {volts:.6g}")
        lines += [f"r{pin} {pin} 0 1g" for pin in self._read_pins]
        lines += [f".ic {vector}={design.common_mode:g}" for vector in self.weight_vectors]
        return "\n".join([*lines, ""])

    @property
    def _read_pins(self) -> list[str]:
        return [f"r{j}{side}" for j in range(self.parameters.inputs) for side in "pn"]

    def _get_idle_volts(self, pin: str) -> float:
        return self._design.common_mode if pin.startswith("z") else 0.0

    def _add_edge(self, pin: str, time: float, volts: float, edge: float = _SLOW_EDGE) -> None:
        waveform = self._waveforms[pin]
        if not waveform:
            waveform.append((0.0, self._get_idle_volts(pin)))
        last_time, last_volts = waveform[-1]
        if volts != last_volts:
            if time > last_time:
                waveform.append((time, last_volts))
            waveform.append((time + edge, volts))

    def _add_pulse(self, pin: str, start: float, end: float, edge: float = _SLOW_EDGE) -> None:
        self._add_edge(pin, start, self._design.supply, edge)
        self._add_edge(pin, end, 0.0, edge)

    def _drive_inputs(self, differential_volts: NDArray) -> None:
        for j, volts in enumerate(differential_volts):
            for side, offset in (("p", volts / 2), ("n", -volts / 2)):
                self._add_edge(f"z{j}{side}", self._end_time, self._design.common_mode + offset)
