"""Locates the device models, in the user's copy of a PDK or in the `sky130` package."""

import os
from importlib import util
from pathlib import Path

from pdelta.hdl.analog.design import Design
from pdelta.hdl.analog.process import Process
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, Option
from pdelta.support.processes import ToolError

INSTALL_HINT = Message(
    t"run pip install --no-deps 'sky130>=1.0,<2', or name a copy with {Option('pdk')} or PDELTA_PDK"
)


class PdkNotFoundError(ToolError):
    """No PDK is configured, and the `sky130` package is not installed."""


def find_process(design: Design | None = None, pdk: PathLike | None = None) -> Process:
    """`pdk` is a directory with sky130_fd_pr, or a SPICE library with a section per corner."""
    design, configured = design or Design(), pdk or os.environ.get("PDELTA_PDK")
    if configured:
        path = Path(configured).absolute()
        if not path.exists():
            raise ToolError(f"there is no PDK at {configured}")
    elif (package := util.find_spec("sky130")) and package.origin:
        path = Path(package.origin).parent / "src" / "sky130_fd_pr"
    else:
        raise PdkNotFoundError(Message(t"the sky130 models were not found: {INSTALL_HINT}"))
    if set(str(path)) & set('"\n\r'):
        raise ToolError(f"ngspice cannot read a path with a quote or a newline: {str(path)!r}")
    if path.is_file():
        return Process(design, f'.lib "{path}" {design.corner}')
    includes = (f'.include "{file}"' for file in _find_model_files(path, design))
    return Process(design, "\n".join(includes))


def _find_model_files(directory: Path, design: Design) -> list[Path]:
    """Return only the two devices' files: ngspice takes a minute to parse the entire library."""
    available = {path.name: path for path in sorted(directory.rglob("*.spice"), reverse=True)}
    required = [["lod.spice"]]  # Each entry lists alternative names, in order of preference.
    for device in (design.nfet, design.pfet):
        suffixes = ("pm3", "corner") if device.endswith("nfet_01v8") else ("corner", "pm3")
        required.append([f"{device}__mismatch.corner.spice"])
        required.append([f"{device}__{design.corner}.{suffix}.spice" for suffix in suffixes])
    for names in required:
        if not available.keys() & names:
            raise ToolError(f"{directory} has no {names[0]}: check the PDK, devices and corner")
    return [next(available[name] for name in names if name in available) for names in required]
