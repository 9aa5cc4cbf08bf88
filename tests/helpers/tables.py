"""Small generated tables for the tests of training."""

import numpy as np
import pandas as pd

NO_SEARCH_SETTINGS = {"cores": 7, "ramps": 2, "margin": 0.25, "resolution": 3, "samples": 4000}
"""Settings that fix every searched value, so that training skips the search."""


def create_plant_table(row_count=300, seed=0):
    """Return three classes that depend on two numbers and a category; some sizes are missing."""
    rng = np.random.default_rng(seed)
    size, heat = rng.normal(50, 10, row_count).round(1), rng.normal(0, 1e-3, row_count).round(6)
    soil = rng.choice(["clay", "sand", "peat"], row_count)
    kind = np.where(soil == "peat", "moss", np.where(size - 50 > 1e4 * heat, "oak", "fern"))
    size[(soil == "peat") & (rng.random(row_count) < 0.3)] = np.nan
    return pd.DataFrame({"size": size, "heat": heat, "soil": soil, "kind": kind})


def create_hill_table(row_count=300, seed=0):
    """Return a regression table whose target is quadratic in two inputs."""
    x, y = np.random.default_rng(seed).uniform(-1, 1, (2, row_count)).round(3)
    return pd.DataFrame({"x": x, "y": y, "height": 1000 + 50 * (x - y**2)})


def create_tide_table(row_count=600, seed=0):
    """Return a dated series of two sinusoids plus noise."""
    steps, noise = np.arange(row_count), np.random.default_rng(seed).normal(0, 0.05, row_count)
    level = 20 + np.sin(steps / 2) + 0.5 * np.sin(steps / 1.3) + noise
    dates = pd.date_range("2020-01-01", periods=row_count).strftime("%d/%m/%Y")
    return pd.DataFrame({"when": dates, "level": level.round(3)})


def create_gesture_table(recording_count=10, row_count=60, seed=0):
    """Return recordings of slow and fast sinusoids, which no single row distinguishes."""
    rng, steps = np.random.default_rng(seed), np.tile(np.arange(row_count), recording_count)
    recording_index = np.repeat(np.arange(recording_count), row_count)
    angle = (
        steps * np.where(recording_index % 2, 2.2, 0.4)
        + rng.uniform(0, 6, recording_count)[recording_index]
    )
    return pd.DataFrame(
        {
            "take": [f"take {index}" for index in recording_index],
            "time": steps / 100,
            "tilt": (np.sin(angle) + rng.normal(0, 0.05, len(recording_index))).round(3),
            "gesture": np.where(recording_index % 2, "shake", "wave"),
        }
    )
