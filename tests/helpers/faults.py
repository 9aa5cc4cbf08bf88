"""Fault injection: a full disk, and fake tools."""

import resource
import sys
from contextlib import contextmanager
from unittest import mock


@contextmanager
def simulate_full_disk(max_bytes):
    """Simulate a full disk: no file of this process or its children can exceed `max_bytes`."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Python would cache bytecode that this limit has truncated.
    with (
        mock.patch.object(sys, "dont_write_bytecode", True),
        mock.patch.dict("os.environ", PYTHONDONTWRITEBYTECODE="1"),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write_shell_script(path, commands):
    """Write an executable shell script that fakes a tool, and return its path."""
    path.write_text(f"#!/bin/sh\n{commands}\n")
    path.chmod(0o755)
    return str(path)
