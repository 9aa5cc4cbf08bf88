"""The timing of the paths that leave an iCE40's DSP block, on a routed design."""

import json

import pytest

from pdelta.fpga.families import get_backend
from pdelta.fpga.sdf import TimingGraph
from pdelta.support.tools import run_tool

SOURCE = """
module top(input clk, input [7:0] a, output reg [15:0] sum, output reg count);
  reg [15:0] operand;
  wire [31:0] product;
  SB_MAC16 #(.A_REG(1), .B_REG(1), .PIPELINE_16x16_MULT_REG2(1), .BOTOUTPUT_SELECT(3))
    block(.CLK(clk), .CE(1'b1), .A(operand), .B(operand), .O(product));
  reg [63:0] counter;
  always @(posedge clk) {operand, sum, counter, count} <=
    {operand[7:0], a, sum + product[15:0], counter + 1'b1, counter[%d]};
endmodule
"""


@pytest.mark.parametrize(("counter_bit", "is_dsp_critical"), [(1, True), (63, False)])
def test_only_the_paths_from_a_dsp_block_are_lengthened(counter_bit, is_dsp_critical, tmp_path):
    backend = get_backend("ice40")
    (tmp_path / "top.v").write_text(SOURCE % counter_bit)
    run_tool("yosys", ["-p", "synth_ice40 -json top.json", "top.v"], tmp_path)
    options = ["--up5k", "--package", "sg48", "--json", "top.json", "--report", "report.json"]
    run_tool("nextpnr-ice40", [*options, *backend.routing_options], tmp_path)
    (clock,) = json.loads((tmp_path / "report.json").read_text())["fmax"].values()
    graph = TimingGraph((tmp_path / backend.routing_options[-1]).read_text())
    dsp_ns, logic_ns = map(graph.find_min_period_ns, ("ICESTORM_DSP", "ICESTORM_LC"))
    assert max(dsp_ns, logic_ns) == pytest.approx(1000 / clock["achieved"], abs=1e-3)
    assert graph.find_min_period_ns("ICESTORM_RAM") is None
    assert (dsp_ns + 1.91 > logic_ns) == is_dsp_critical
    expected_ns = max(dsp_ns + 1.91, logic_ns)
    assert 1000 / backend.read_fmax_mhz(tmp_path) == pytest.approx(expected_ns, abs=1e-3)
