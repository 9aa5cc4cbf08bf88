"""Small models for the IP core, and commands that run on the exported files."""

import subprocess

import numpy as np

from pdelta.encoding import Encoding, Input, Target
from pdelta.export.adc import fit_scaling
from pdelta.export.directory import write_files
from pdelta.export.vectors import build_default_vectors
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.hdl.ip_core import IpCore
from pdelta.hdl.registry import make_plan
from pdelta.model import Model
from tests.helpers.rtl import create_random_state

UNSAFE_NAME = 'x */ "y" \\ ??/\n`include <b>|%s {{ é }}'
"""A name that needs escaping in C, Verilog, Markdown and Jinja."""
SENSOR_INPUTS = (
    Input("left", "number", 2000.5, 2900 / 2**22, fill=2000.5),
    Input(UNSAFE_NAME, "number", 1024, -1 / 512),
    Input("left", "missing", 0.25, 0.6),
    Input("left", "ramp", 1500.25, 3111 / 2**20, 1500.25, -0.25, 0.3515625),
    Input(UNSAFE_NAME, "ramp", 900, 1 / 256, 900, -0.5, 0.125),
)


def create_model(inputs=SENSOR_INPUTS, categories=None, **settings):
    """Return a model in a random state, with pending updates and a sweep in progress."""
    parameters_class = LocalParameters if "layers" in settings else Parameters
    defaults = {} if "layers" in settings else {"delay": 3}
    features = len(inputs) * settings.get("taps", 1)
    parameters = parameters_class(features=features, stage_samples=16, **defaults | settings)
    class_count = parameters.classes
    labels = (UNSAFE_NAME, *(f"class {index}" for index in range(1, class_count)))[:class_count]
    target = Target("y", labels) if labels else Target("y", offset=-3.5, gain=0.25)
    columns = (*dict.fromkeys(item.column for item in inputs), "y")
    encoding = Encoding(columns, tuple(inputs), target, categories=categories or {})
    return Model(parameters, create_random_state(parameters, np.random.default_rng(1)), encoding)


def write_core(
    directory, model, folding, adc=None, build_vectors=build_default_vectors, family=None
):
    """Export `model` with a given `folding` as the module "dut", and return the component."""
    plan = make_plan(model.parameters, folding)
    core = IpCore(plan, model.state, adc and fit_scaling(model, adc))
    write_files(model, core, build_vectors(model, core, adc), directory, "dut", family)
    return core


def run_command(directory, *command):
    """Return the exit status, and stdout merged with stderr."""
    result = subprocess.run(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return result.returncode, result.stdout


def run_checked(directory, *command):
    """Assert that `command` succeeds, and return its output."""
    status, output = run_command(directory, *command)
    assert status == 0, output
    return output


def run_icarus(directory, *sources):
    run_checked(directory, "iverilog", "-o", "test", *(sources or ("dut_tb.v", "dut.v")))
    return run_command(directory, "vvp", "test")
