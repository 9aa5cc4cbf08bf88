"""CPU time and peak memory of reading, training and predicting, up to a million rows.

python benchmarks/scaling.py [PART ...]      parts: commands, forms

Each figure comes from a separate process, on generated tables. docs/data.md explains them.
"""

import gzip
import math
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from figures import create_parser, format_header, format_row

ROW_COUNTS = (100_000, 300_000, 1_000_000)
ROUND_COUNT = 3
# A small table runs first, so that imports and compilation are not timed.
TIMING_SCRIPT = """
import sys, time, pdelta.cli
small, large, *command = sys.argv[1:]
for data in (small, large):
    start = time.process_time()
    if command:
        assert pdelta.cli.main([*command, data]) == 0
    else:
        pdelta.read_table(data)
print(time.process_time() - start, file=sys.stderr)
"""
# A child inherits its parent's peak memory, so a small intermediate process starts it.
MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10))
"""


def measure_peak_memory(*command: str | Path) -> tuple[float, str]:
    """Return the peak memory of a process in MiB, and its stderr."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    completed = subprocess.run(
        [sys.executable, "-c", MEMORY_SCRIPT, *command],
        capture_output=True,
        text=True,
        env=environment,
    )
    if completed.returncode:
        sys.exit(completed.stderr)
    return float(completed.stdout), completed.stderr


def measure_command(
    warm_up_path: Path, data_path: Path, *command: str | Path
) -> tuple[float, float]:
    """Return CPU seconds without start-up, and peak MiB. Without `command`, only read."""
    mebibytes, stderr = measure_peak_memory(
        sys.executable, "-c", TIMING_SCRIPT, warm_up_path, data_path, *command
    )
    return float(stderr.split()[-1]), mebibytes


def format_cost(seconds: float, mebibytes: float) -> str:
    return f"{seconds:.2f} s, {mebibytes:,.0f} MiB"


def generate_table(row_count: int, numeric_column_count: int = 8) -> pd.DataFrame:
    """Return numbers with some missing values, a category, and three classes."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(row_count, numeric_column_count)).round(4)
    table = pd.DataFrame(values).add_prefix("x")
    table["soil"] = rng.choice(["clay", "sand", "peat"], row_count)
    latent = values[:, 0] * values[:, 1] + values[:, 2] + (table["soil"] == "peat")
    table["kind"] = np.array(["moss", "fern", "oak"])[np.digitize(latent, [-0.3, 0.9])]
    table.loc[rng.random(row_count) < 0.02, "x3"] = np.nan
    return table


def report_commands(directory: Path) -> None:
    table = generate_table(ROW_COUNTS[-1])
    paths = {row_count: directory / f"{row_count}.csv" for row_count in (1000, *ROW_COUNTS)}
    for row_count, path in paths.items():
        table[:row_count].to_csv(path, index=False)
    model = directory / "model"
    runs: dict[str, list[str | Path]] = {
        "read": [],
        "train": ["train", "-o", model, "--jobs", "1"],
        "predict": ["predict", model],
    }
    # Other load on the machine only adds time, so the minimum of several rounds is used.
    rounds = [
        [
            [measure_command(paths[1000], path, *run) for run in runs.values()]
            for path in paths.values()
        ]
        for _ in range(ROUND_COUNT)
    ]
    costs = np.min(rounds, axis=0)
    print(format_header(("rows", "read", "`train`", "`predict`")))
    for row_count, row in zip(paths, costs, strict=True):
        print(format_row([f"{row_count:,}", *(format_cost(*cost) for cost in row)]))
    costs[:, :, 1] -= costs[0, :, 1]  # Subtract the memory of the libraries.
    growth = costs[-1] / ROW_COUNTS[-1] / (costs[1] / ROW_COUNTS[0])
    for name, (seconds, mebibytes) in zip(runs, growth, strict=True):
        print(
            f"{name}: a row of the largest table costs {seconds:.2f}× the time and "
            f"{mebibytes:.2f}× the memory of one of {ROW_COUNTS[0]:,}"
        )


def format_xml_cell(value: str | float) -> str:
    if isinstance(value, str):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
    return "<c/>" if math.isnan(value) else f"<c><v>{value}</v></c>"


def write_workbook(path: Path, table: pd.DataFrame) -> None:
    """Write the sheet's XML directly, as openpyxl would take minutes; it writes the other parts."""
    openpyxl.Workbook().save(empty_path := path.with_suffix(".empty.xlsx"))
    rows = [table.columns, *table.itertuples(index=False)]
    body = "".join(f"<row>{''.join(map(format_xml_cell, row))}</row>" for row in rows)
    with (
        zipfile.ZipFile(empty_path) as parts,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as workbook,
    ):
        for name in parts.namelist():
            sheet = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
            workbook.writestr(name, sheet if name.endswith("sheet1.xml") else parts.read(name))


def report_formats(directory: Path) -> None:
    table, path = generate_table(ROW_COUNTS[-1]), directory / "table"
    table[:10].to_csv(warm_up_path := directory / "small.csv", index=False)
    text = table.to_csv(index=False)
    declarations = {name: "real" for name in table} | {
        "soil": "{clay,sand,peat}",
        "kind": "{moss,fern,oak}",
    }
    arff = "".join(
        f"@attribute {name} {declaration}\n" for name, declaration in declarations.items()
    )
    rows = text.partition("\n")[2].replace(",,", ",?,")
    quoted = '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1]
    amounts = table.assign(x0=(table["x0"] * 98765.4321 + table["x1"]).map("${:,.2f}".format))
    writers: dict[str, Callable[[], object]] = {
        "CSV": lambda: path.write_text(text),
        "CSV, gzip": lambda: path.write_bytes(gzip.compress(text.encode(), 1)),
        "CSV, every cell quoted": lambda: path.write_text(quoted),
        "UTF-16 with decimal commas": lambda: path.write_text(
            text.replace(",", ";").replace(".", ","), "utf-16"
        ),
        "CSV, a column like $1,234.50": lambda: amounts.to_csv(path, index=False),
        "ARFF": lambda: path.write_text(f"@relation table\n{arff}@data\n{rows}"),
        "xlsx": lambda: write_workbook(path, table),
        "CSV, 1,000 rows × 10,000 columns": lambda: generate_table(1000, 9998).to_csv(
            path, index=False
        ),
    }
    print(format_header(("format", "file", "read")))
    for name, write in writers.items():
        write()
        cost = format_cost(*measure_command(warm_up_path, path))
        print(format_row([name, f"{path.stat().st_size >> 20} MiB", cost]), flush=True)


def main() -> None:
    parts = {"commands": report_commands, "forms": report_formats}
    options = create_parser(__doc__, parts).parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name in options.parts:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
