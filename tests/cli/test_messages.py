"""`Message`, and the command line's spelling of the options in it."""

import json
import pickle
import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import pdelta
from pdelta.cli import main, make_parser
from pdelta.cli.messages import format_message
from pdelta.support.messages import Message, Option, get_parts

HINT = Message(t"set {Option('taps', 12)}")


def test_a_message_equals_its_python_spelling():
    assert HINT == "set taps=12"
    assert get_parts(HINT) == ("set ", Option("taps", 12))
    assert Message(t"{1234:,} {'a'!r} {Option('pad')}") == "1,234 'a' pad"


def test_a_nested_message_or_exception_keeps_its_options():
    for inner in (HINT, ValueError(HINT)):
        assert get_parts(Message(t"file: {inner}")) == ("file: ", "set ", Option("taps", 12))


def test_a_pickled_exception_keeps_its_options():
    assert get_parts(pickle.loads(pickle.dumps(ValueError(HINT)))) == HINT.parts


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (Option("taps"), "--taps"),
        (Option("taps", 12), "--taps 12"),
        (Option("horizon", 0), "--horizon 0"),
        (Option("keep_blank_rows", True), "--keep-blank-rows"),
        (Option("header", False), "--no-header"),
        (Option("flash", False), "--sram"),
        (Option("restorable", False), "--no-restore"),
        (Option("n_jobs", 1), "--jobs 1"),
        (Option("layers", (8, 4)), "--layers 8,4"),
        (Option("ignore", ["a", "b c"]), "--ignore a 'b c'"),
        (Option("loader_options", "--cable x"), "--loader-options='--cable x'"),
        (Option("weight_bits", 12), "--set weight_bits=12"),
        (Option("delays", (6, 2)), "--set delays=6,2"),
        (Option("samples", 100), "--set samples=100"),
    ],
)
def test_an_option_is_formatted_as_its_flag(option, expected):
    arguments = make_parser().parse_args(["evaluate", "data.csv"])
    assert format_message(Message(t"{option}"), arguments) == expected


def test_a_flag_of_the_current_command_takes_precedence_over_set():
    arguments = make_parser().parse_args(["verify", "model.json", "data.csv"])
    assert format_message(Message(t"{Option('samples', 9)}"), arguments) == "--samples 9"


def test_errors_and_notes_are_printed_with_flags(monkeypatch, capsys):
    def raise_hint(path):
        raise ValueError(HINT)

    command = ["predict", "model.json", "data.csv", "--json"]
    monkeypatch.setattr("pdelta.model.Model.load", raise_hint)
    assert main(command) == 1
    assert capsys.readouterr().err == "pdelta: set --taps 12\n"

    result = SimpleNamespace(notes=[HINT], predictions=[], to_dict=lambda: {"notes": [HINT]})
    monkeypatch.setattr("pdelta.model.Model.load", lambda path: Mock())
    monkeypatch.setattr("pdelta.data.table.read_table", lambda *_, **__: None)
    monkeypatch.setattr("pdelta.model.prediction.predict", lambda *_: result)
    assert main(command) == 0
    stdout, stderr = capsys.readouterr()
    assert json.loads(stdout) == {"predictions": [], "notes": ["set --taps 12"]}
    assert stderr == "note: set --taps 12\n"


def test_each_option_in_the_library_maps_to_an_existing_flag(capsys):
    """A keyword whose flag has another name needs an entry in `pdelta.cli.messages`."""
    with pytest.raises(SystemExit):
        main(["--help"])
    for command in re.findall(r"^ {4}(\w+)", capsys.readouterr().out, re.MULTILINE):
        with pytest.raises(SystemExit):
            main([command, "--help"])
    flags = set(re.findall(r"(?<!\w)--?[a-z][\w-]*", capsys.readouterr().out))
    paths = Path(pdelta.__file__).parent.rglob("*.py", recurse_symlinks=True)
    source = "".join(path.read_text("utf-8") for path in paths)
    arguments = make_parser().parse_args(["boards"])
    options = re.findall(r"\bOption\(['\"](\w+)['\"](, False)?", source)
    assert options
    for name, is_negated in options:
        option = Option(name, False if is_negated else None)
        assert format_message(Message(t"{option}"), arguments).split()[0] in flags, name
