"""The export command, its header, and the scaling of ADC codes."""

import json
import re
import subprocess
from functools import partial

import numpy as np
import pandas as pd
import pytest

from pdelta.cli import main
from pdelta.constraints import load_board
from pdelta.encoding import Encoding, Input
from pdelta.export import Adc, export
from pdelta.export.adc import apply_affine, fit_scaling
from pdelta.export.resources import estimate_wrapper_resources
from pdelta.fpga.planner import Limits, choose
from pdelta.hdl import Folding, LocalFolding, MemoryMap, Register
from pdelta.hdl.persistence.checkpoint import encode_checkpoint
from pdelta.training.preparation import TableProfile, infer_target
from tests.helpers.exports import (
    SENSOR_INPUTS,
    UNSAFE_NAME,
    create_model,
    run_checked,
    run_icarus,
    write_core,
)

COLOUR_INPUT = Input("colour", "category", 0.25, 1.0, 0.25, category=UNSAFE_NAME)
COLOUR_CATEGORIES = {"colour": ("blue", UNSAFE_NAME)}
HEADER_TEST_PROGRAM = r"""
#include <stdio.h>
#include "dut.h"
int main(void) {
  double row[DUT_COLUMNS];
  int16_t inputs[DUT_FEATURES];
  while (fread(row, sizeof row, 1, stdin)) {
    dut_encode(row, inputs);
    for (int i = 0; i < DUT_FEATURES; i++) printf("%d ", inputs[i]);
  }
  puts("");
  for (unsigned core = 0; core < DUT_CORES; core++)
    for (unsigned i = 0; i <= DUT_FEATURES; i++) printf("%u ", dut_weight_address(core, i));
  printf("%u\n", DUT_REG_MARGIN);
#if DUT_CLASSES
  printf("%s%s%s", dut_columns[1], dut_classes[0], dut_column2_categories[1]);
#else
  printf("%d %.17g", dut_target(-1.25), dut_value(-1));
#endif
}
"""


def test_the_header_addresses_each_weight_of_a_network(tmp_path):
    core = write_core(tmp_path, create_model(layers=(5, 3)), LocalFolding(lanes=2, clocks=9))
    (tmp_path / "main.c").write_text(r"""
#include <stdio.h>
#include "dut.h"
int main(void) {
  for (unsigned layer = 0; layer < DUT_LAYERS; layer++)
    for (unsigned neuron = 0; neuron < dut_layers[layer].neurons; neuron++)
      for (unsigned input = 0; input < dut_layers[layer].inputs; input++)
        printf("%u ", dut_weight_address(layer, neuron, input));
}
""")
    run_checked(tmp_path, "cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "main.c", "-o", "main")
    addresses = list(map(int, run_checked(tmp_path, "./main").split()))
    assert addresses == core.plan.memory_map.get_weight_addresses()
    assert len(set(addresses)) == core.plan.parameters.weights


@pytest.mark.parametrize("classes", [3, 0])
def test_the_header_compiles_and_agrees_with_the_model(classes, tmp_path):
    model = create_model(
        (*SENSOR_INPUTS, COLOUR_INPUT), COLOUR_CATEGORIES, classes=classes, resolution=3
    )
    folding = Folding(lanes=3, cores=2, committees=2 if classes else 1)
    memory_map = MemoryMap(write_core(tmp_path, model, folding).plan)
    (tmp_path / "main.c").write_text(HEADER_TEST_PROGRAM)
    flags = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
    run_checked(tmp_path, "cc", *flags, "main.c", "-o", "main", "-lm")

    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(-100, 5000, (2000, 2)), rng.integers(2, size=2000)])
    rows = np.where(rng.random(rows.shape) < 0.1, np.nan, rows)
    table = pd.DataFrame(rows, columns=["left", UNSAFE_NAME, "colour"])
    table["colour"] = table["colour"].map(dict(enumerate(COLOUR_CATEGORIES["colour"])))
    output = subprocess.check_output(tmp_path / "main", input=rows.tobytes()).decode()
    inputs, addresses, last_line = output.split("\n", 2)
    assert list(map(int, inputs.split())) == model.encode_inputs(table).ravel().tolist()
    assert list(map(int, addresses.split())) == [
        *memory_map.get_weight_addresses(),
        Register.MARGIN,
    ]
    if classes:
        assert last_line == UNSAFE_NAME * 3
    else:
        target = model.encoding.target.encode(model.parameters, np.array(-1.25))
        assert list(map(float, last_line.split())) == [target, model.decode(-1)]
    for path in tmp_path.glob("dut*"):
        assert not any(part in path.read_text() for part in ("`include", "<b>", "??/", "x */"))


@pytest.mark.parametrize("adc", [Adc(10, signed=False), Adc(16), Adc(20)], ids=str)
def test_the_scaling_of_a_profiled_table_is_exact_for_every_code(adc):
    rng, code_count = np.random.default_rng(0), len(adc.codes)
    codes = adc.codes[0] + rng.normal([0.5, 0.2], [0.1, 0.01], (400, 2)) * code_count
    table = pd.DataFrame(codes.round(), columns=["wide", "narrow"])
    table.loc[:40, "wide"], table["y"] = np.nan, rng.integers(2, size=400)
    encoding = TableProfile(table, infer_target(table["y"], None)).get_encoding(ramps=2)
    assert {item.kind for item in encoding.inputs} == {"number", "ramp", "missing"}
    model, all_codes = create_model(encoding.inputs), np.arange(adc.codes.start, adc.codes.stop)
    expected = model.encode_inputs(pd.DataFrame({"wide": all_codes, "narrow": all_codes}))
    for affine, column in zip(fit_scaling(model, adc).inputs, expected.T, strict=True):
        assert np.array_equal(apply_affine(affine, all_codes), column)


@pytest.mark.parametrize("gain", [1 / 256, -3 / 1024, 0.001, 1e9, 1e-12, 0.0])
def test_ties_and_extreme_gains_are_scaled_exactly(gain):
    model, codes = create_model([Input("x", offset=7, gain=gain)]), np.arange(-2048, 2048)
    (affine,) = fit_scaling(model, Adc(12)).inputs
    assert np.array_equal(apply_affine(affine, codes), model.encode_inputs(codes[:, None])[:, 0])


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (
            create_model((*SENSOR_INPUTS, COLOUR_INPUT), COLOUR_CATEGORIES),
            {"raw": Adc()},
            "categories cannot come from",
        ),
        (
            create_model(),
            {"raw": Adc(8)},
            "'left' is centred on 2000.5, which is not among signed 8",
        ),
        (create_model([SENSOR_INPUTS[2]]), {"raw": Adc()}, "no input that an ADC could feed"),
        (create_model([Input("x", offset=7, gain=1 / 768)]), {"raw": Adc(12)}, "no integer gain"),
        (create_model(), {"name": "../up"}, "the module name must be"),
        (create_model(SENSOR_INPUTS[:1], cores=1), {"name": "module"}, "a Verilog keyword"),
        (create_model(SENSOR_INPUTS[:1], cores=1), {"name": "busy"}, "one of its ports"),
        (create_model(), {"limits": Limits(luts=100)}, "does not fit"),
    ],
)
def test_an_error_names_its_cause_and_writes_nothing(model, options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        export(model, tmp_path / "core", **options)
    assert not (tmp_path / "core").exists()


def test_the_command_meets_its_budget_and_warns_of_a_table_in_volts(tmp_path, capsys):
    model = create_model(Encoding.create_identity(create_model().parameters).inputs)
    model.save(tmp_path / "model.json")
    arguments = ["export", str(tmp_path / "model.json"), "-o", str(tmp_path), "--json"]
    options = ["--board", "icebreaker", "--dsps", "1", "--rate", "1M", "--raw", "--no-restore"]
    assert main([*arguments, *options]) == 0
    output = capsys.readouterr()
    report = json.loads(output.out)
    assert report["dsps"] <= 1 and report["samples_per_second"] >= 1e6
    assert "trained on ADC codes" in output.err
    assert "input restore" not in (tmp_path / "pdelta_learner.v").read_text()
    assert "PASS" in run_icarus(tmp_path, "pdelta_learner_tb.v", "pdelta_learner.v")[1]
    assert main([*arguments, "--adc-bits", "12"]) == 1


@pytest.mark.parametrize(
    ("settings", "folding", "description"),
    [
        ({"classes": 3, "input_bits": 12}, Folding(lanes=4, cores=2), "a parallel perceptron"),
        ({"layers": (3,), "delays": (5, 2)}, LocalFolding(lanes=2), "a multi-layer network"),
    ],
)
def test_the_header_moves_a_checkpoint_between_rows(settings, folding, description, tmp_path):
    model = create_model(**settings, replay=2, replay_depth=8, class_memory=2)
    plan = write_core(tmp_path, model, folding).plan
    assert description in (tmp_path / "dut.v").read_text().splitlines()[0]
    (tmp_path / "main.c").write_text(r"""
#include <stdio.h>
#include "dut.h"
int main(void) {
  for (unsigned word = 0; word < DUT_CHECKPOINT_WORDS; word++)
    printf("%u %u\n", dut_checkpoint_address(word, 2), dut_checkpoint_address(word, 1));
}
""")
    run_checked(tmp_path, "cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "main.c", "-o", "main")
    pairs = [map(int, line.split()) for line in run_checked(tmp_path, "./main").splitlines()]
    saved, expected = (encode_checkpoint(plan, model.state, oldest) for oldest in (2, 1))
    assert (saved == expected) == ("layers" in settings)
    assert {new: saved[old] for old, new in pairs if old in saved} == expected


def test_a_board_that_is_advised_fits_the_core_with_its_wrapper(tmp_path):
    model = create_model(SENSOR_INPUTS * 12, cores=47)
    assert choose(model.parameters, load_board("upduino")).fits
    with pytest.raises(ValueError, match=r"fit icebreaker.*fits with restorable=False") as error:
        export(model, tmp_path, board="icebreaker")
    board = load_board(re.search(r"the board ([\w-]+)", str(error.value))[1])
    extra = partial(estimate_wrapper_resources, scaling=None, restorable=True)
    assert choose(model.parameters, board, link=False, extra=extra).fits


def test_a_core_with_less_replay_says_so_and_replaces_only_its_own_files(tmp_path):
    model = create_model(SENSOR_INPUTS[:1], cores=1, replay=8, replay_depth=4096)
    options = {"name": "dut", "board": "icebreaker", "limits": Limits(rate=1e5, brams=11)}
    (tmp_path / "dut.v").write_text("module dut; endmodule")
    with pytest.raises(FileExistsError, match=r"dut\.v exists"):
        export(model, tmp_path, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["dut.v"]
    export(model, tmp_path, **options, force=True)
    result = export(model, tmp_path, **options)
    assert 0 < result.design.replay.replay_depth < 4096 and not result.design.resources.sprams
    assert f"the design's replay is {result.design.replay}" in result.notes[0]
    assert "PASS" in run_icarus(tmp_path)[1]
