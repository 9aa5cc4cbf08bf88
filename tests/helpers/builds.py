"""A fake of the FPGA flow, for tests of builds."""

from amaranth import Fragment

from pdelta.constraints import Resources
from pdelta.fpga import flow


class FakeFlow:
    """Replaces synthesis and routing, to reach outcomes that are rare with the real tools.

    Every design reaches `fmax_mhz` and uses `luts(plan)` LUTs. `clocks`, `plans` and `placers`
    record the attempts.
    """

    def __init__(self, monkeypatch, directory, fmax_mhz, luts=lambda plan: 2000):
        self.clocks, self.plans, self.placers = [], [], []
        bitstream = directory / "routed.bin"
        bitstream.write_bytes(b"bits")

        def synthesise(netlist, board, pll, design):
            Fragment.get(design, None)  # Otherwise Amaranth warns when it is garbage-collected.
            self.clocks.append(pll.mhz)
            self.plans.append(design.learner.plan)

        def pack(netlist):
            return Resources(luts(self.plans[-1]), self.plans[-1].dsps, 9)

        def route(netlist, seed, placer):
            self.placers.append(placer)
            return flow.RoutingResult(fmax_mhz, pack(netlist), bitstream, [])

        for name, method in {"__init__": synthesise, "pack": pack, "route": route}.items():
            monkeypatch.setattr(flow.Netlist, name, method)
