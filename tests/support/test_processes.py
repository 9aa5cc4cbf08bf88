"""A child process and its descendants end with the block that started them."""

import subprocess
import time
from contextlib import nullcontext, suppress

import psutil
import pytest

from pdelta.support.processes import ToolError, start_process


@pytest.mark.parametrize("raises", [False, True])
def test_the_process_tree_ends_on_an_exception_or_with_kill_on_exit(raises):
    command = ["sh", "-c", "trap '' INT; sleep 60 & echo $!; wait"]
    with (
        pytest.raises(RuntimeError) if raises else nullcontext(),
        start_process(command, stdout=subprocess.PIPE, kill_on_exit=not raises) as process,
    ):
        descendant = psutil.Process(int(process.stdout.readline()))
        if raises:
            raise RuntimeError
    assert process.returncode is not None
    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        while descendant.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_a_missing_program_is_a_tool_error(tmp_path):
    with pytest.raises(ToolError, match=r"cannot run .*absent"):
        with start_process([str(tmp_path / "absent")]):
            pass
