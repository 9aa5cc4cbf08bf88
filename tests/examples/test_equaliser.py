import runpy
from pathlib import Path

from pdelta.fpga.planner import Limits


def test_the_equaliser_beats_any_linear_one_and_tracks_a_drift(tmp_path):
    """The circuit is folded, and only its first samples are simulated."""
    main = runpy.run_path(Path(__file__).parents[2] / "examples/equaliser.py")["main"]
    rates = main(tmp_path / "plot.png", limits=Limits(rate=1e6), verified_samples=2000)
    least_squares, logistic, nonlinear, frozen, tracking = rates.values()
    assert 0 < nonlinear <= 0.65 * min(least_squares, logistic) and least_squares < 0.005
    assert tracking < 0.004 < 0.04 < frozen
    assert (tmp_path / "plot.png").stat().st_size > 10_000
