"""The exported Verilog, on its own testbench and through third-party tools."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator
from cocotb_tools.runner import get_results, get_runner

from pdelta.constraints import load_board
from pdelta.export import Adc, export
from pdelta.export.adc import fit_scaling
from pdelta.export.resources import estimate_wrapper_resources
from pdelta.export.vectors import Opcode, Vector, VectorBuilder
from pdelta.fpga.families import get_backend
from pdelta.fpga.resources import estimate_resources
from pdelta.hdl import Folding, LocalFolding, Plan, Region
from pdelta.hdl.ip_core import IpCore
from pdelta.hdl.persistence import checkpoint
from pdelta.sim.drivers.netlist import WRITE_NETLIST, load_cell_models
from pdelta.support.tools import run_yosys
from tests.helpers.exports import (
    SENSOR_INPUTS,
    create_model,
    run_checked,
    run_command,
    run_icarus,
    write_core,
)

ADC = Adc(12, signed=False)
CASES = {
    "parallel": ({}, Folding(lanes=6, cores=3), None),
    "parallel, raw": ({"classes": 0, "resolution": 3}, Folding(lanes=6, cores=3), Adc(24)),
    "classes": ({"classes": 3, "cores": 3, "input_bits": 12}, Folding(lanes=2, cores=2), None),
    "folded, raw": ({"weight_bits": 13}, Folding(lanes=3, block_depth=2), ADC),
    "not pipelined": ({"cores": 1, "delay": 1}, Folding(pipelined=False), ADC),
    "layers": ({"layers": (3,), "classes": 3, "delays": (3, 1)}, LocalFolding(lanes=2), None),
    "replay": (
        {"cores": 1, "replay": 5, "replay_depth": 8, "class_memory": 2},
        Folding(lanes=6),
        ADC,
    ),
    "forecast, raw": ({"taps": 2, "horizon": 2, "classes": 0, "cores": 1}, Folding(lanes=4), ADC),
    "taps, own decision": (
        {"taps": 2, "cores": 1, "decision_directed": True, "rule": "pdelta"},
        Folding(),
        None,
    ),
}


def assert_testbench_passes(directory, *sources):
    status, output = run_icarus(directory, *sources)
    assert status == 0 and "PASS" in output, output


@pytest.fixture(scope="module")
def core_directory(tmp_path_factory):
    directory, (settings, folding, adc) = tmp_path_factory.mktemp("core"), CASES["folded, raw"]
    write_core(directory, create_model(**settings), folding, adc)
    return directory


@pytest.mark.parametrize("case", CASES)
def test_the_core_passes_its_vectors_and_the_lint(case, tmp_path):
    settings, folding, adc = CASES[case]
    write_core(tmp_path, create_model(**settings), folding, adc)
    assert_testbench_passes(tmp_path)
    assert "Warning" not in run_checked(
        tmp_path, "verilator", "--lint-only", "-Wall", "dut.vlt", "dut.v"
    )


def test_the_testbench_runs_on_verilator(core_directory):
    sources = ("dut.vlt", "dut_tb.v", "dut.v")
    no_optimisation = ("-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0")
    run_checked(
        core_directory,
        "verilator",
        "--binary",
        "--top-module",
        "dut_tb",
        *no_optimisation,
        *sources,
    )
    assert "PASS" in run_checked(core_directory, "obj_dir/Vdut_tb")


@pytest.mark.parametrize("opcode", [Opcode.EXPECT, Opcode.READ, None])
def test_the_testbench_fails_on_a_wrong_expected_value_or_missing_vectors(
    opcode, core_directory, tmp_path
):
    if opcode:
        lines = [
            line.split("_") for line in (core_directory / "dut_vectors.hex").read_text().split()
        ]
        line = next(line for line in lines if int(line[0]) == opcode)
        line[2] = f"{int(line[2], 16) ^ 1:08x}"
        (tmp_path / "dut_vectors.hex").write_text("\n".join(map("_".join, lines)))
    status, output = run_icarus(tmp_path, core_directory / "dut_tb.v", core_directory / "dut.v")
    assert status and "FAIL" in output and "PASS" not in output


def test_fusesoc_simulates_and_lints(core_directory):
    fusesoc = ("fusesoc", "--cores-root", ".", "run", "--target")
    assert "PASS" in run_checked(core_directory, *fusesoc, "sim", "dut")
    run_checked(core_directory, *fusesoc, "lint", "dut")


@pytest.mark.parametrize("timescale", ["`timescale 1ns / 1ps", ""])
def test_the_core_passes_the_lint_under_a_fusesoc_parent(timescale, core_directory, tmp_path):
    """The core comes first, so it must neither lack a time scale nor impose one, or a waiver."""
    (tmp_path / "parent.core").write_text("""CAPI=2:
name: "::parent:0"
filesets:
  rtl: {files: [parent.v], file_type: verilogSource, depend: ["::dut:0"]}
targets:
  lint:
    filesets: [rtl]
    toplevel: parent
    flow: lint
    flow_options: {tool: verilator, verilator_options: [-Wall, -Wno-PINMISSING]}
""")
    command = ("fusesoc", "--cores-root", core_directory, "--cores-root", ".", "run")
    for body, is_clean in (("", True), ("wire spare = clk;", False)):
        source = f"{timescale}\nmodule parent(input clk); dut core(.clk(clk)); {body} endmodule\n"
        (tmp_path / "parent.v").write_text(source)
        status, output = run_command(tmp_path, *command, "--target", "lint", "parent")
        assert (status == 0, "UNUSEDSIGNAL" not in output) == (is_clean, is_clean), output


def test_restore_rewrites_every_word_of_the_state(tmp_path):
    """The pending queue's head is not at row 0, and unmapped addresses are written as well."""

    def build_vectors(model, core, adc):
        builder, rng = VectorBuilder(model, core, adc), np.random.default_rng(0)
        learn = np.ones(7, bool)
        builder.add_samples(rng.integers(-128, 128, (7, 5)), np.arange(7) % 3, learn, ~learn)
        builder.add_restore()
        for address in (13, 2 ** len(core.wb_adr_i) - 1):
            builder.vectors.append(Vector(Opcode.WRITE, address, 0xFFFF))
            builder.add_read(address, 0)
        words = checkpoint.encode_checkpoint(core.plan, model.state, 7 % model.parameters.delay)
        for address, word in words.items():
            builder.add_read(address, word)
        return builder

    write_core(
        tmp_path,
        create_model(classes=3, cores=2),
        Folding(lanes=4, committees=2),
        None,
        build_vectors,
    )
    assert_testbench_passes(tmp_path)


@pytest.mark.parametrize("adc", [Adc(8), Adc(8, signed=False)], ids=str)
def test_every_adc_code_becomes_the_input_that_predict_uses(adc, tmp_path):
    """The inputs are read back from the pending updates, and also affect the learned weights."""
    min_code = adc.codes[0]
    inputs = [
        replace(item, offset=min_code + item.offset / 16, gain=item.gain * 16, fill=0)
        for item in SENSOR_INPUTS
        if item.kind != "missing"
    ]

    def build_vectors(model, core, adc):
        builder, codes, learn = (
            VectorBuilder(model, core, adc),
            np.array(adc.codes),
            np.ones(1, bool),
        )
        address = core.plan.memory_map.get_address(Region.PENDING_INPUTS, 0, 0, 0)
        for pair in np.column_stack([codes, codes[::-1]]):
            builder.add_samples(pair[None], np.zeros(1, int), learn, ~learn)
            expected = model.encode_inputs(pair[None]).astype(np.int8)
            builder.add_read(address, int.from_bytes(expected.tobytes(), "little"))
        return builder

    write_core(
        tmp_path, create_model(inputs, cores=2, delay=1), Folding(lanes=5), adc, build_vectors
    )
    assert_testbench_passes(tmp_path)


def test_the_core_passes_its_vectors_after_a_plain_ice40_synthesis(tmp_path):
    """Yosys 0.72 drops one of this design's multipliers unless their products have `keep`."""
    model = create_model(SENSOR_INPUTS[:3], cores=2, delay=2, weight_bits=13, counter_bits=8)
    backend, folding = get_backend("ice40"), Folding(lanes=2, lut_ram=False, block_depth=2)
    core = write_core(tmp_path, model, folding, family=backend.family)
    script = "read_verilog dut.v; synth_ice40 -dsp -top dut; tee -o cells.json stat -json"
    run_yosys("", f"{script}; {WRITE_NETLIST} netlist.v", tmp_path)
    cells = json.loads((tmp_path / "cells.json").read_text())["design"]["num_cells_by_type"]
    estimate = estimate_resources(core.plan, backend, link=False)
    estimate += estimate_wrapper_resources(
        core.plan, load_board("icebreaker"), None, restorable=True
    )
    assert (cells["SB_MAC16"], cells["SB_RAM40_4K"]) == (estimate.dsps, estimate.brams)

    (tmp_path / "cells.v").write_text(load_cell_models())
    # At gate level an X on an idle input propagates even where it is masked.
    bench = (tmp_path / "dut_tb.v").read_text().replace("'bx;", "'b0;")
    (tmp_path / "bench.v").write_text(bench)
    assert_testbench_passes(tmp_path, "-g2012", "-s", "dut_tb", "cells.v", "netlist.v", "bench.v")


def test_two_cores_can_share_a_design(core_directory, tmp_path):
    export(create_model(SENSOR_INPUTS[:1], cores=1), tmp_path, name="other", restorable=False)
    (tmp_path / "both.v").write_text("module both; dut a(); other_tb b(); endmodule\n")
    assert_testbench_passes(tmp_path, "both.v", "other_tb.v", "other.v", core_directory / "dut.v")
    (tmp_path / "both.c").write_text(f'#include "{core_directory}/dut.h"\n#include "other.h"\n')
    assert run_command(tmp_path, "c++", "-Wall", "-Werror", "-fsyntax-only", "both.c") == (0, "")


@pytest.mark.parametrize("adc", [None, ADC], ids=str)
def test_the_core_works_with_the_cocotb_bus_models(adc, tmp_path):
    model = create_model(classes=3, cores=1, delay=2)
    core = write_core(tmp_path, model, Folding(lanes=2, committees=3), adc)
    (tmp_path / "job.pickle").write_bytes(pickle.dumps((model, core.plan, bool(adc))))
    runner, runner_options = get_runner("icarus"), {"hdl_toplevel": "dut", "build_dir": tmp_path}
    runner.build(sources=[tmp_path / "dut.v"], timescale=("1ns", "1ns"), **runner_options)
    environment = {"COCOTB_REWRITE_ASSERTION_FILES": "ip_bench.py", "COCOTB_LOG_LEVEL": "WARNING"}
    assert get_results(
        runner.test("tests.export.ip_bench", extra_env=environment, **runner_options)
    ) == (3, 0)


def test_the_scaler_accepts_a_sample_per_clock():
    model, ready_values = create_model(SENSOR_INPUTS[:2], cores=1, delay=32), []
    plan = Plan(model.parameters, Folding.parallel(model.parameters))
    core = IpCore(plan, model.state, fit_scaling(model, ADC), restorable=False)

    async def bench(sim):
        for port in (core.s_axis_tvalid, core.s_axis_tlast, core.s_axis_tuser, core.m_axis_tready):
            sim.set(port, 1)
        for _ in range(100):
            ready_values.append(sim.get(core.s_axis_tready))
            await sim.tick()

    simulator = Simulator(core)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert all(ready_values)
