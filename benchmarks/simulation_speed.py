"""Clocks per second of `verify` at 3×16, scoreboard included, and its memory on a longer run.

python benchmarks/simulation_speed.py
"""

import time
import tracemalloc

from figures import publish_figures
from headlines import MODEL_DIRECTORY, generate_table

from pdelta import Model
from pdelta.verification import verify


def main() -> None:
    model, table = Model.load(MODEL_DIRECTORY / "ecp5-3x16.json"), generate_table(15)

    def time_verification(simulator: str, samples: int) -> tuple[int, float]:
        start = time.perf_counter()
        report = verify(model, table, simulator=simulator, samples=samples)
        if report.mismatches or report.cycles_per_sample != 1:
            raise ValueError(f"{simulator}: expected no mismatch at one cycle per sample: {report}")
        return report.cycles, time.perf_counter() - start

    def measure_speed(simulator: str, samples: int) -> tuple[float, float]:
        """Return the clocks per second of a warm call, with and without its start-up time."""
        time_verification(simulator, 100)
        (short_cycles, short_seconds), (long_cycles, long_seconds) = (
            time_verification(simulator, 100),
            time_verification(simulator, samples),
        )
        return long_cycles / long_seconds, (long_cycles - short_cycles) / (
            long_seconds - short_seconds
        )

    def measure_peak_megabytes(samples: int) -> float:
        tracemalloc.start()
        time_verification("cxxrtl", samples)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    overall_rate, cxxrtl_rate = measure_speed("cxxrtl", 20_000_000)
    _, verilator_rate = measure_speed("verilator", 200_000)
    short_peak, long_peak = measure_peak_megabytes(300_000), measure_peak_megabytes(3_000_000)
    figures = {
        "CXXRTL, clocks/s over a call of 20 million": overall_rate,
        f"speed-up over cocotb on Verilator ({verilator_rate:,.0f} clocks/s)": cxxrtl_rate
        / verilator_rate,
        f"peak memory for ten times the samples, relative to {short_peak:.0f} MB": long_peak
        / short_peak,
    }
    publish_figures("simulation", figures)


if __name__ == "__main__":
    main()
