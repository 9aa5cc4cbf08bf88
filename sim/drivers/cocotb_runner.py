"""Access to cocotb's runner, which is an optional dependency."""

from importlib import util
from typing import TYPE_CHECKING

from pdelta.support.processes import ToolError

if TYPE_CHECKING:
    from cocotb_tools.runner import Runner

TEST_ENVIRONMENT = {"COCOTB_REWRITE_ASSERTION_FILES": "none"}
"""Disables pytest's assertion rewriting, which adds seconds to a testbench's imports."""


def create_runner(simulator: str) -> Runner:
    """Return a runner that does not log. Raise `ToolError` if cocotb is not installed."""
    if not util.find_spec("cocotb"):
        raise ToolError("cocotb was not found: install pdelta's extra 'cocotb'")
    from cocotb_tools.runner import get_runner

    runner = get_runner(simulator)
    runner.log.disabled = True
    return runner
