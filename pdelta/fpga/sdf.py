"""Static timing analysis of the delay file that nextpnr writes for a design with one clock."""

import functools
import math
import re
from collections import defaultdict

_DELAY = r"\([\d.-]+:[\d.-]+:([\d.-]+)\)"
"""Minimum, typical and maximum, in picoseconds."""
_CELL = re.compile(r'\(CELLTYPE "(\w+)"\)\s*\(INSTANCE (\S*)\)')
_WIRE = re.compile(rf"\(INTERCONNECT (\S+) (\S+) {_DELAY}")
_ARC = re.compile(rf"\(IOPATH (\w+) (\w+) {_DELAY}")
_SETUP = re.compile(rf"\(SETUPHOLD \(\w+ (\w+)\) \(\w+ (\w+)\) {_DELAY}")


class TimingGraph:
    """The delays between a routed design's pins, each of which is named "instance/port"."""

    def __init__(self, sdf: str) -> None:
        self._arcs = defaultdict[str, list[tuple[str, float]]](list)
        self._setups: dict[str, tuple[str, float]] = {}
        self._wire_delays: dict[str, float] = {}
        self._clock_pins = defaultdict[str, set[str]](set)
        for source, sink, delay in _WIRE.findall(sdf):
            self._arcs[source].append((sink, float(delay)))
            self._wire_delays[sink] = float(delay)
        _, *cells = _CELL.split(sdf)
        for cell_type, instance, body in zip(cells[::3], cells[1::3], cells[2::3], strict=True):
            for source, sink, delay in _ARC.findall(body):
                self._arcs[f"{instance}/{source}"].append((f"{instance}/{sink}", float(delay)))
                if source.endswith(("CLK", "CLOCK")):
                    self._clock_pins[cell_type].add(f"{instance}/{source}")
            for data, clock, delay in _SETUP.findall(body):
                self._setups[f"{instance}/{data}"] = f"{instance}/{clock}", float(delay)

    def find_min_period_ns(self, cell_type: str) -> float | None:
        """Return the clock period that the paths from the registers in cells of this type need."""

        @functools.cache
        def find_max_delay(pin: str) -> float:
            """From `pin` to any register, less the delay of that register's clock."""
            delays = [delay + find_max_delay(sink) for sink, delay in self._arcs.get(pin, ())]
            if pin in self._setups:
                clock_pin, setup = self._setups[pin]
                delays.append(setup - self._wire_delays.get(clock_pin, 0))
            return max(delays, default=-math.inf)

        clock_pins = self._clock_pins[cell_type]
        periods = (self._wire_delays.get(pin, 0) + find_max_delay(pin) for pin in clock_pins)
        period_ps = max(periods, default=-math.inf)
        return period_ps / 1000 if period_ps > 0 else None
