"""The golden model reproduces its frozen traces, both compiled and interpreted."""

import os
import subprocess
import sys

import pytest

from tests.golden import frozen_traces
from tests.golden.frozen_traces import CASES, TRACE_DIRECTORY, format_trace


@pytest.mark.parametrize("name", CASES)
def test_trace_matches_frozen_file(name):
    assert (
        format_trace(name).splitlines()
        == (TRACE_DIRECTORY / f"{name}.txt").read_text().splitlines()
    )


def test_interpreted_kernel_matches_frozen_files(tmp_path):
    subprocess.run(
        [sys.executable, "-W", "error", frozen_traces.__file__, tmp_path],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        check=True,
    )
    for name in CASES:
        assert (tmp_path / f"{name}.txt").read_text() == (
            TRACE_DIRECTORY / f"{name}.txt"
        ).read_text()
