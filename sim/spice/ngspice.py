"""ngspice as an interactive child process, so that a transient can be paused and resumed."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdelta.support.processes import ToolError, require_program, start_process

SPICEINIT = "set ngbehavior=hsa\nset num_threads=1\nset wr_singlescale\nset numdgt=12\n"
"""The content of .spiceinit in ngspice's working directory. The PDK is in HSPICE's dialect."""
_SENTINEL = "pdelta-done"
_ERROR = re.compile(r"error|fatal|timestep too small|simulation\(s\) aborted", re.IGNORECASE)
_IGNORED_ERROR = "no graphics interface"
_TIME_EPSILON = 1e-12
_MAX_VECTORS_PER_COMMAND = 100
"""ngspice limits the number of words in a command."""


def find_ngspice() -> str:
    return require_program(
        "ngspice", "install it with 'micromamba install -c conda-forge ngspice' or apt"
    )


class Ngspice:
    """A running ngspice with a loaded deck. `start_ngspice` creates it."""

    def __init__(self, process: subprocess.Popen[str], directory: Path) -> None:
        assert process.stdin and process.stdout
        self._stdin, self._stdout, self._directory = process.stdin, process.stdout, directory
        self._breakpoint: str | None = None

    def execute(self, *commands: str) -> list[str]:
        """Run `commands`, and return their output lines. Raise `ToolError` on any error."""
        with suppress(BrokenPipeError):  # Its last output is a better message.
            self._stdin.write("\n".join([*commands, f"echo {_SENTINEL}", ""]))
            self._stdin.flush()
        lines: list[str] = []
        while (line := self._stdout.readline()) and not re.search(rf"(?<!echo ){_SENTINEL}", line):
            lines.append(line.strip())
        error_indices = [
            index
            for index, text in enumerate(lines)
            if _ERROR.search(text) and _IGNORED_ERROR not in text
        ]
        if error_indices or not line:
            cause = lines[error_indices[0] :][:3] if error_indices else lines[-2:]
            raise ToolError(f"ngspice failed: {' '.join(' '.join(cause).split())[:300]}")
        return lines

    def save_vectors(self, vectors: Sequence[str]) -> None:
        """Record only `vectors`, which bounds the memory of a long transient."""
        self.execute(*(f"save {vector}" for vector in vectors))

    def run_transient(self, command: str, until: float | None) -> None:
        """Start the analysis `command`, or resume it; pause at the first point from `until` on."""
        if self._breakpoint:
            self.execute(f"delete {self._breakpoint}")
            command = "resume"
        if until is not None:
            status = self.execute(f"stop when time > {until - _TIME_EPSILON:.12g}", "status")
            self._breakpoint = re.findall(r"^(\d+) +stop", "\n".join(status), re.MULTILINE)[-1]
        self.execute(command)

    def read_vectors(self, vectors: Sequence[str]) -> NDArray:
        """Return the last analysis: a row for its sweep variable or time, then one per vector."""
        tables = []
        for start in range(0, len(vectors), _MAX_VECTORS_PER_COMMAND):
            names = " ".join(vectors[start : start + _MAX_VECTORS_PER_COMMAND])
            self.execute(f"wrdata table.txt {names}")
            table = np.loadtxt(self._directory / "table.txt", ndmin=2).T
            tables.append(table[1:] if start else table)
        return np.concatenate(tables)

    def read_last_values(self, vectors: Sequence[str]) -> NDArray:
        """Return the value of each vector at the point where the transient has paused."""
        lines = self.execute(*(f"print {vector}[length(time)-1]" for vector in vectors))
        values = [float(line.rpartition("=")[2]) for line in lines if "] = " in line]
        if len(values) != len(vectors):
            raise ToolError(f"ngspice did not print {', '.join(vectors)}")
        return np.array(values)


@contextmanager
def start_ngspice(deck: str, seed: int | None = None) -> Iterator[Ngspice]:
    """Load `deck`. `seed` determines the mismatch, if the deck enables it."""
    program = find_ngspice()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / ".spiceinit").write_text(SPICEINIT, encoding="utf-8")
        (directory / "deck.cir").write_text(f"{deck}.end\n", encoding="utf-8")
        with start_process(
            [program, "-p"],
            cwd=directory,
            env={name: value for name, value in os.environ.items() if name != "DISPLAY"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            kill_on_exit=True,
        ) as process:
            ngspice = Ngspice(process, directory)
            ngspice.execute(f"setseed {(seed or 0) % (2**31 - 1) + 1}", "source deck.cir")
            yield ngspice
