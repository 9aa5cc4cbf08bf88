"""Forecast a series with both learners, and compare with persistence and autoregression.

    python examples/forecast.py monthly-sunspots.csv --taps 24 --horizon 1 --plot forecast.png

Each method trains on the first three quarters of the rows, and is scored frozen on the rest.
"""

import argparse
import json
from collections.abc import Sequence

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression

import pdelta
from pdelta.golden.base.tasks import Regression


def compute_forecasts(
    table: pd.DataFrame, target: str | None, taps: int, horizon: int
) -> tuple[pd.Series, pd.DataFrame]:
    """Return the held-out segment of the series, and each method's forecast of it."""
    test_start = len(table) * 3 // 4
    train_table = table[: test_start - horizon + 1]  # The rows available at the first forecast.
    if target is None:
        columns = table.select_dtypes("number").columns[-1:].tolist()
    else:
        columns = [name for name in table.columns if name == target]
    if not columns:
        raise ValueError(f"name a numeric column with --target: {', '.join(table.columns)}")
    forecasts, series = {}, table[columns[0]]
    for name, layers in (("parallel perceptron", None), ("local rule", "auto")):
        result = pdelta.train(
            train_table[columns],
            progress=True,
            taps=taps,
            horizon=horizon,
            layers=layers,
            task="regression",
        )
        forecasts[name] = result.model.predict(table[columns])

    mean = series[train_table.index].mean()
    lags = pd.concat([series.shift(horizon + tap) for tap in range(taps)], axis=1).fillna(mean)
    rows = series[train_table.index].dropna().index
    linear = LinearRegression().fit(lags.loc[rows].to_numpy(), series[rows])
    forecasts["linear autoregression"] = linear.predict(lags.to_numpy())
    forecasts["persistence"] = series.ffill().shift(horizon).fillna(mean)
    actual = series[test_start:].dropna()
    return actual, pd.DataFrame(forecasts).loc[actual.index]


def plot_forecasts(
    path: str, actual: pd.Series, forecasts: pd.DataFrame, scores: pd.Series, horizon: int
) -> None:
    with rc_context({"text.parse_math": False}):  # A $ in a column name is not TeX.
        figure = Figure(figsize=(10, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(actual[-300:], ".", color="black", markersize=3, label="measured")
        for name, score in scores.items():
            axes.plot(forecasts[name][-300:], linewidth=1, label=f"{name}, R² {score:.3f}")
        axes.set(xlabel="row", ylabel=actual.name, title=f"Held-out rows, forecast {horizon} ahead")
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(path, dpi=100)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a table with one row per step, in time order")
    parser.add_argument("--target", help="the series; default: the last column of numbers")
    parser.add_argument("--taps", type=int, default=24)
    parser.add_argument("--horizon", type=int, default=1)
    parser.add_argument("--plot", default="forecast.png")
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    options = parser.parse_args(arguments)
    try:
        table = pdelta.read_table(options.data)
        actual, forecasts = compute_forecasts(table, options.target, options.taps, options.horizon)
        scores = forecasts.apply(lambda forecast: Regression.compute_score(actual, forecast))
        scores = scores.sort_values(ascending=False)
        plot_forecasts(options.plot, actual, forecasts, scores, options.horizon)
    except (ValueError, OSError) as error:
        parser.exit(1, f"{error}\n")
    lines = (f"{name:22} R² {score:.3f}" for name, score in scores.items())
    print(json.dumps(scores.to_dict()) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
