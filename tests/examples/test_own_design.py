import runpy
from pathlib import Path


def test_example_alarm_learns():
    before, after = runpy.run_path(Path(__file__).parents[2] / "examples/own_design.py")["main"]()
    assert before < 0.5
    assert after >= 0.9
