"""Run the manual's code blocks on small generated files, and check its links and names.

Place and route and the programmer are mocked, and every serial port is the virtual board.
"""

import ast
import inspect
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
from annotationlib import Format
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import pdelta
from pdelta.cli import main, make_parser
from pdelta.host import device
from tests.helpers.builds import FakeFlow

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
API_PAGE = ROOT / "docs/api.md"
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SLOW_COMMAND = re.compile(
    r"pdelta (demo|reproduce|characterise|cosimulate)|--netlist|analog .*--plot"
)
"""Commands that take minutes or download data. They have their own tests, and are only parsed."""
API_NAME = re.compile(r"`((?:pdelta)?\.[\w.]+)(?:\((.*?)\))?`")
"""A qualified name or a `.member`, with an optional parameter list."""
SOURCE_PATH = re.compile(
    r"\b(?:benchmarks|constraints|examples|golden|hdl|pdelta|scripts|sim|tests)/[a-z_/.-]*(?=[` ])"
)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory, random = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    x, y = random.integers(1000, 3000, (2, 60))
    table = pd.DataFrame({"x": x, "y": y, "kind": np.where(x > 2000, "tall", "short")})
    steps = np.arange(60)
    tables = dict.fromkeys(("data", "plants", "new"), table) | {
        "tide": pd.DataFrame({"hour": steps, "level": np.sin(steps / 2)}),
        "gestures": table.assign(take=steps // 6)[["take", "x", "kind"]],
        "channel": table[["x", "kind"]],
    }
    for name, content in tables.items():
        content.to_csv(directory / f"{name}.csv", index=False)
    shutil.copy(ROOT / "pdelta/analog/sky130.json", directory / "chip.json")
    model = pdelta.train(table).model
    for name in ("model", "plants"):
        model.save(directory / f"{name}.json")
    return directory


def run_command(line):
    words = shlex.split(line, comments=True)
    if not words or words[0] in ("make", "pip", "python"):
        assert words[:1] != ["python"] or (ROOT / words[1]).is_file()
    elif words[0] == "cd":
        os.chdir(words[1])
    elif words[0] != "pdelta":
        subprocess.run(line, shell=True, check=True)
    else:
        end = next((i for i, word in enumerate(words) if word in (">", "|")), len(words))
        make_parser().parse_args(words[1:end])
        if not SLOW_COMMAND.search(line):
            with Path(words[-1] if ">" in words else "output").open("w") as output:
                with redirect_stdout(output):
                    assert main(words[1:end]) == 0, line


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))],
    ids=lambda p: p.stem,
)
def test_code_blocks_run(page, data_directory, tmp_path, monkeypatch):
    shutil.copytree(data_directory, tmp_path, dirs_exist_ok=True)
    FakeFlow(monkeypatch, tmp_path, fmax_mhz=200)
    monkeypatch.setenv("OPENFPGALOADER", "true")
    original_init = device.Device.__init__
    monkeypatch.setattr(
        device.Device,
        "__init__",
        lambda self, model, _, **options: original_init(self, model, "sim", **options),
    )
    namespace = {
        "table": pd.read_csv(data_directory / "data.csv"),
        "platform": mock.Mock(),
        "design": None,
    }
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        monkeypatch.chdir(tmp_path)
        if language == "python":
            exec(code, namespace)
        else:
            for line in re.split("\n|&&", code.replace("\\\n", "")):
                run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_cited_paths_exist(page):
    paths = SOURCE_PATH.findall(page.read_text("utf-8"))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def list_api_entries():
    """Return the qualified name and parameter list of each entry in docs/api.md's first columns."""
    entries, class_name = [], None
    for cell in re.findall(r"^\| (`.*?) \|", API_PAGE.read_text("utf-8"), re.MULTILINE):
        for name, parameter_list in API_NAME.findall(cell):
            if name.startswith("."):
                entries.append((class_name + name, parameter_list))
            else:
                class_name = name
                entries.append((name, parameter_list))
    return entries


def list_instance_attributes(owner):
    """Return the names that `owner` and its bases annotate, or assign to `self`."""
    return {
        name
        for base in inspect.getmro(owner)
        for name in (
            *inspect.get_annotations(base, format=Format.STRING),
            *getattr(base, "__static_attributes__", ()),
        )
    }


def assert_signature_matches(function, parameter_list):
    """Check the documented parameters' names, positions and defaults against `function`."""
    documented = ast.parse(f"def f({parameter_list.removesuffix(', …')}): pass").body[0].args
    actual = dict(inspect.signature(function, annotation_format=Format.STRING).parameters)
    actual.pop("self", None)
    positional = [argument.arg for argument in documented.args]
    assert list(actual)[: len(positional)] == positional
    assert all(actual[name].kind is not inspect.Parameter.KEYWORD_ONLY for name in positional)
    if documented.kwarg:
        assert actual[documented.kwarg.arg].kind is inspect.Parameter.VAR_KEYWORD
    padding = [None] * (len(positional) - len(documented.defaults))
    defaults = padding + documented.defaults + documented.kw_defaults
    for argument, default in zip(documented.args + documented.kwonlyargs, defaults, strict=True):
        assert argument.arg in actual
        if default is not None:
            assert actual[argument.arg].default == ast.literal_eval(default), argument.arg


@pytest.mark.parametrize(
    ("name", "parameter_list"), [pytest.param(*entry, id=entry[0]) for entry in list_api_entries()]
)
def test_api_entry_matches_the_code(name, parameter_list):
    owner_name, _, member = name.rpartition(".")
    owner = pkgutil.resolve_name(owner_name)
    if parameter_list:
        assert_signature_matches(getattr(owner, member), parameter_list)
    else:
        assert hasattr(owner, member) or member in list_instance_attributes(owner)


def test_api_reference_lists_every_exported_name():
    assert {f"pdelta.{name}" for name in pdelta.__all__} <= dict(list_api_entries()).keys()


def test_qualified_names_import():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    for name in set(re.findall(r"`(pdelta(?:\.\w+)+)", text)) - {"pdelta.bin", "pdelta.bit"}:
        pkgutil.resolve_name(name)
