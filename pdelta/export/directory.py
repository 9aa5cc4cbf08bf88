"""Chooses the IP core's folding, and writes its output directory."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from amaranth import Shape
from amaranth.lib.wiring import In
from pydantic import JsonValue

from pdelta.constraints import Board, load_board
from pdelta.data.names import format_names
from pdelta.encoding import INPUT_KINDS
from pdelta.export.adc import Adc, fit_scaling, list_channels, list_coarse_channels
from pdelta.export.checkpoint import list_checkpoint_blocks
from pdelta.export.rendering import render_template
from pdelta.export.resources import estimate_wrapper_resources
from pdelta.export.vectors import Opcode, VectorBuilder, build_default_vectors
from pdelta.export.verilog import check_module_name, convert_to_verilog
from pdelta.fpga.planner import Estimate, Limits, choose
from pdelta.fpga.replay import ReplaySize, adapt_model
from pdelta.golden.base.tasks import Regression
from pdelta.hdl.frontend.scaler import Scaling
from pdelta.hdl.ip_core import IpCore
from pdelta.hdl.local.plan import LocalPlan
from pdelta.hdl.persistence.restorer import get_rom_depth
from pdelta.hdl.registry import compute_identity
from pdelta.hdl.technology.family import Family
from pdelta.hdl.technology.ice40 import Ice40
from pdelta.hdl.technology.registry import get_family
from pdelta.model import Model
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, Option
from pdelta.support.outputs import FileKind, check_outputs, write_sources

DEFAULT_NAME = "pdelta_learner"
_TEMPLATE_BY_SUFFIX = {
    ".v": "core.v",
    ".h": "header.h",
    ".md": "reference.md",
    ".core": "fusesoc.core",
    ".vlt": "waivers.vlt",
    "_tb.v": "testbench.v",
}
_VECTOR_SUFFIX = "_vectors.hex"
_SUFFIXES = (*_TEMPLATE_BY_SUFFIX, _VECTOR_SUFFIX)


@dataclass(frozen=True)
class Export:
    """The result of `export`."""

    name: str
    design: Estimate
    files: list[Path]
    sample: str
    """A description of a sample's format on the input stream."""
    notes: list[str]

    def to_dict(self) -> dict[str, JsonValue]:
        return {
            "module": self.name,
            "files": [str(path) for path in self.files],
            "notes": [*self.notes],
            **self.design.to_dict(),
        }


class _Port(NamedTuple):
    direction: str
    bits: int


def export(
    model: Model,
    output_directory: PathLike,
    *,
    name: str = DEFAULT_NAME,
    board: Board | str | None = None,
    limits: Limits | None = None,
    raw: Adc | None = None,
    restorable: bool = True,
    force: bool = False,
) -> Export:
    """Write the Verilog module `name` and its supporting files.

    Every file name starts with `name`, so several cores can share `output_directory`. With `raw`,
    the core takes ADC codes and scales them itself. `restorable` adds the `restore` port. Without
    `force`, no file is replaced that pdelta did not write, or that has been edited.
    """
    check_module_name(name)
    paths = [Path(output_directory, f"{name}{suffix}") for suffix in _SUFFIXES]
    check_outputs(paths, FileKind.SOURCE, force=force, create_directory=True)
    board = load_board(board) if isinstance(board, str) else board
    scaling = fit_scaling(model, raw) if raw else None
    family = get_family(board.chip.family) if board else None
    design = _choose_design(model, board, limits or Limits(), scaling, restorable)
    model = adapt_model(model, design.plan)
    core = IpCore(design.plan, model.state, scaling, restorable=restorable)
    builder = build_default_vectors(model, core, raw)
    files = write_files(model, core, builder, Path(output_directory), name, family)
    notes = design.notes
    if raw and (coarse_channels := list_coarse_channels(model)):
        notes.append(
            Message(
                t"only a few codes span the range of {format_names(coarse_channels)}: "
                t"{Option('raw')} needs a model that was trained on ADC codes, not on volts or "
                t"other units"
            )
        )
    return Export(name, design, files, _describe_sample(core, raw), notes)


def _choose_design(
    model: Model, board: Board | None, limits: Limits, scaling: Scaling | None, restorable: bool
) -> Estimate:
    """Return a design that fits with its wrapper, or raise ValueError."""
    if board:
        limits = replace(limits, sprams=0)  # They would power up without the class memory.

    def estimate_design(has_rom: bool) -> Estimate:
        extra = partial(estimate_wrapper_resources, scaling=scaling, restorable=has_rom)
        ramps = model.encoding.ramp_count
        return choose(model.parameters, board, limits, link=False, extra=extra, ramps=ramps)

    design = estimate_design(restorable)
    if not design.fits and restorable and estimate_design(False).fits:
        raise ValueError(
            Message(t"{design.refusal}; this model fits with {Option('restorable', False)}")
        )
    return design.require_fit()


def _describe_sample(core: IpCore, adc: Adc | None) -> str:
    values = f"{adc} ADC codes" if adc else f"signed {core.value_bits}-bit inputs"
    transfers = f"{core.transfer_count} transfers" if core.transfer_count > 1 else "one transfer"
    return f"{transfers} of {values}, {core.field_count} at a time in {core.field_bits}-bit fields"


def _compute_timeout_clocks(core: IpCore) -> int:
    """Return an upper bound on the clocks of one test vector; a restore takes the longest."""
    plan = core.plan
    bus_access_clocks = 2 * plan.settle_clocks + 20
    flush_clocks = (plan.parameters.max_delay + plan.max_outstanding) * plan.update_clocks
    sample_clocks = 2 * math.ceil(plan.cycles_per_labelled_sample)
    return 1000 + flush_clocks + sample_clocks + get_rom_depth(plan.memory_map) * bus_access_clocks


def write_files(
    model: Model,
    core: IpCore,
    builder: VectorBuilder,
    output_directory: Path,
    name: str,
    family: Family | None,
) -> list[Path]:
    """Write the files of `core`, with the test vectors of `builder`, and return their paths."""
    plan, encoding, adc = core.plan, model.encoding, builder.adc
    ports = {"clk": _Port("input", 1), "rst": _Port("input", 1)} | {
        port_name: _Port("input" if member.flow == In else "output", Shape.cast(member.shape).width)
        for port_name, member in core.signature.members.items()
    }
    used_columns = {item.column for item in encoding.inputs}
    variables = {
        "name": name,
        "verilog": convert_to_verilog(core, name, family),
        "ports": ports,
        "core": core,
        "plan": plan,
        "parameters": model.parameters,
        "memory_map": plan.memory_map,
        "checkpoint_blocks": list_checkpoint_blocks(plan.memory_map),
        "replay": ReplaySize.from_parameters(plan.parameters),
        "ice40_reset_microseconds": Ice40.reset_microseconds,
        "has_layers": isinstance(plan, LocalPlan),
        "is_regression": isinstance(model.parameters.task, Regression),
        "identity_code": compute_identity(model.parameters),
        "encoding": encoding,
        "input_kinds": INPUT_KINDS,
        "columns": [column for column in encoding.columns if column in used_columns],
        "adc_channels": list_channels(model) if adc else [],
        "sample_format": _describe_sample(core, adc),
        "opcodes": list(Opcode),
        "vector_count": len(builder.vectors),
        "timeout_clocks": _compute_timeout_clocks(core),
    }
    texts = {
        suffix: render_template(template, variables)
        for suffix, template in _TEMPLATE_BY_SUFFIX.items()
    }
    texts[_VECTOR_SUFFIX] = builder.format_hex()
    files = {output_directory / f"{name}{suffix}": text for suffix, text in texts.items()}
    write_sources(files)
    return list(files)
