"""The data sets and `pdelta reproduce table1`, on generated files and a local server."""

import hashlib
import json
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
from distributed import LocalCluster

from pdelta.cli import main
from pdelta.paper import datasets, published, table1

SICK = """@relation sick
@attribute age real
@attribute sex {F, M}
@attribute 'TBG measured' {f}
@attribute TBG real
@attribute source {a, b, c}
@attribute Class {negative, sick}
@data
41,F,f,?,a,negative
?,F,f,?,a,negative
455,M,f,?,c,sick
23,?,f,?,a,sick
70,F,f,?,b,negative
"""


def create_credit_file():
    """Return text in the real file's format. The first column determines the class."""
    numbers = np.random.default_rng(0).integers(0, 4, (100, 3))
    numbers[:30, 0] += 10
    rows = np.column_stack([numbers, 1 + (numbers[:, 0] > 5)])
    return "".join("".join(f"{cell:4}" for cell in row) + " \n" for row in rows)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """Replace all sources with two small data sets on a local server."""
    data_directory = tmp_path / "data" / "uci"
    data_directory.mkdir(parents=True)
    server = HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=data_directory))
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    sources = {}
    for name, text, rows in (("SI", SICK, 3), ("CR", create_credit_file(), 100)):
        source = datasets.SOURCES[name]
        (data_directory / source.file_name).write_bytes(text.encode())
        sources[name] = source._replace(
            url=f"http://127.0.0.1:{server.server_port}/{source.file_name}",
            sha256=hashlib.sha256(text.encode()).hexdigest(),
            row_count=rows,
            attribute_count=3,
        )
    monkeypatch.setattr(datasets, "SOURCES", sources)
    monkeypatch.setattr(datasets, "user_cache_path", lambda name: tmp_path / "cache" / name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield data_directory
    server.shutdown()
    server.server_close()


def test_load_from_directory_parent_or_server(data_directory):
    for directory in (data_directory, data_directory.parent, None):
        inputs, targets = datasets.load_dataset("SI", directory)
        assert inputs.tolist() == [[41, 0, 1, 0, 0], [455, 1, 0, 0, 1], [70, 0, 0, 1, 0]]
        assert targets.tolist() == [0, 1, 0]


def test_download_is_cached_and_refetched_if_corrupt(data_directory, tmp_path):
    datasets.load_dataset("SI")
    cached_path = tmp_path / "cache/pdelta/uci/sick.arff"
    cached_path.write_text(SICK.replace("455", "45"))
    assert datasets.load_dataset("SI").inputs[1, 0] == 455
    (data_directory / "sick.arff").unlink()
    assert datasets.load_dataset("SI").inputs[1, 0] == 455


def test_corrupt_or_failed_download_is_not_cached(data_directory, tmp_path):
    (data_directory / "sick.arff").write_text(SICK.replace("455", "45"))
    with pytest.raises(ValueError, match="checksum"):
        datasets.load_dataset("SI")
    (data_directory / "sick.arff").unlink()
    with pytest.raises(OSError, match=r"404.*data_directory"):
        datasets.load_dataset("SI")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [(SICK.replace("?,F", "5,F"), "4 complete rows"), (SICK.replace("sick", "ill"), "no row of")],
)
def test_mismatched_file_is_rejected(data_directory, text, message):
    (data_directory / "sick.arff").write_text(text)
    with pytest.raises(ValueError, match=message):
        datasets.load_dataset("SI", data_directory)


def run_command(capsys, *options):
    fast_options = ["--sets", "cr", "--repetitions", "2", "--folds", "2"]
    status = main(["reproduce", "table1", *fast_options, *map(str, options)])
    return status, *capsys.readouterr()


def test_json_report_has_every_column(capsys):
    status, out, _ = run_command(capsys, "--columns", "all", "--json")
    report = json.loads(out)
    assert status == 0 and list(report["means"]) == list(table1.COLUMNS)
    for column in set(table1.COLUMNS) - {"literal", "summed"}:
        assert report[column]["CR"] == report["means"][column] > 0.95
    assert report["baseline"] == {"CR": 0.7}
    assert report["published"]["paper_mode"]["CR"] == 0.7173


def test_results_are_independent_of_job_count(capsys, data_directory):
    options = "--data", data_directory, "--columns", "literal,paper_mode", "--json"
    serial, parallel = (run_command(capsys, *options, "--jobs", count) for count in (1, 2))
    assert serial[:2] == parallel[:2]  # The progress bar on stderr depends on timing.


def test_each_row_is_validated_once_per_repetition(data_directory, monkeypatch):
    class MajorityClassifier:
        def fit(self, inputs, targets):
            self.training_count = len(inputs)
            return self

        def predict(self, inputs):
            assert self.training_count + len(inputs) == 100
            return np.zeros(len(inputs))

    monkeypatch.setitem(table1.COLUMNS, "majority", lambda _: MajorityClassifier())
    table = table1.reproduce(
        data_directory, columns=["majority"], sets=["CR"], repetitions=2, folds=3
    )
    assert table.accuracies["majority"]["CR"].tolist() == [0.7, 0.7]


def test_report_includes_published_accuracies():
    scores = {"BC": np.array([0.94, 0.96]), "SN": np.array([0.7, 0.8])}
    table = table1.Table1({"svm": scores}, {"BC": 0.65, "SN": 0.53}, 10, 2)
    assert [line.split() for line in str(table).splitlines()[1:]] == [
        ["BC", "SN", "mean"],
        ["svm", "95.00±1.00", "75.00±5.00", "85.00±3.00"],
        ["published", "96.87±0.16", "84.52±1.08", "90.69"],
        ["majority", "65.00", "53.00", "59.00"],
    ]
    assert table.to_dict()["standard_errors"]["svm"] == pytest.approx({"BC": 0.01, "SN": 0.05})


@pytest.mark.parametrize(("column", "mean"), [("paper_mode", 0.8427), ("svm", 0.8744)])
def test_published_means(column, mean):
    assert round(np.mean(list(published.ACCURACIES[column].values())), 4) == mean


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--columns", "forest"], "no column 'forest'"),
        (["--sets", "XX"], "no data set 'XX'"),
        (["--repetitions", 0], "repetitions must be"),
        (["--folds", 31], "from 2 to 30"),
        (["--seed", -1], "seed must be"),
        (["--data", "nowhere"], "german.data-numeric is neither in nowhere"),
    ],
)
def test_invalid_options_print_one_error_line(capsys, options, message):
    status, out, err = run_command(capsys, *options)
    assert (status, out, err.count("\n")) == (1, "", 1) and message in err


def test_dask_cluster_gives_same_table(capsys, data_directory):
    options = "--data", data_directory, "--columns", "literal,default", "--json"
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **local) as cluster:
        distributed_result = run_command(capsys, *options, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert distributed_result[:2] == run_command(capsys, *options, "--jobs", 1)[:2]
