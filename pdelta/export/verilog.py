"""A component as one flat Verilog module, so that no submodule name can clash with the user's."""

import re
from pathlib import Path

from amaranth.back import rtlil
from amaranth.lib import wiring

from pdelta.hdl.technology.family import Family
from pdelta.hdl.technology.registry import PortablePlatform
from pdelta.support.cache import get_or_build
from pdelta.support.tools import get_tool_version, run_yosys

# Unlike the Verilog for simulation, this keeps the synthesis attributes, and leaves the read
# registers of memories uninitialised: an initial value there costs a block RAM a LUT per bit.
_SCRIPT = (
    "proc -norom; memory_collect; flatten -noscopeinfo; opt_expr -keepdc; opt_clean -purge; "
    "attrmap -remove src -remove hdlname -remove replica -remove full_case; "
    "setattr -mod -unset generator -unset top; write_verilog -noparallelcase core.v"
)


def check_module_name(name: str) -> None:
    """Raise ValueError unless `name` can be a module name, a C prefix and a file name."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(
            "the module name must be a letter followed by up to 63 letters, digits or "
            f"underscores, not {name!r}"
        )


def create_export_platform(family: Family | None) -> PortablePlatform:
    """Return the platform for Verilog that targets `family`, or any FPGA if it is None."""
    return PortablePlatform((family,)) if family else PortablePlatform()


def convert_to_verilog(component: wiring.Component, name: str, family: Family | None) -> str:
    """Return `component` as the module `name`, for `family` or, if it is None, for any FPGA."""
    platform = create_export_platform(family)
    source = rtlil.convert(component, name=name, platform=platform, emit_src=False)
    if name in ("clk", "rst", *component.signature.members):
        raise ValueError(f"the module name {name!r} is the name of one of its ports")
    script = f"hierarchy -top {name}; {_SCRIPT}"

    def convert(directory: Path) -> None:
        run_yosys(source, script, directory)

    entry = get_or_build("export", [source, script, get_tool_version("yosys")], convert)
    text = (entry / "core.v").read_text(encoding="utf-8")
    if f"module {name}(" not in text:  # Yosys has written an escaped identifier.
        raise ValueError(f"the module name {name!r} is a Verilog keyword")
    return text[text.index(f"module {name}(") :]  # Yosys's banner contains its build paths.
