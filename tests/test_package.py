"""The wheel contains the complete product."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE_DIRECTORIES = ("constraints", "golden", "hdl", "pdelta", "sim")


def test_the_wheel_contains_every_source_and_runs_outside_the_checkout(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    ignore_caches = shutil.ignore_patterns("__pycache__")
    for directory in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / directory, source / directory, symlinks=True, ignore=ignore_caches)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        (Path(directory) / name).relative_to(source).as_posix()
        for directory, _, names in os.walk(source / "pdelta", followlinks=True)
        for name in names
    }
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*build, "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("pdelta/")} == expected
        wheel.extractall(installed)

    script = (
        "import pdelta.cli, pdelta.hdl; print(pdelta.hdl.__file__); pdelta.cli.main(['boards'])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=installed, text=True)
    assert output.startswith(str(installed)) and "ulx3s-85f" in output
