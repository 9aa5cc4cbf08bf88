"""The `reproduce` command, which reruns a paper's experiments."""

import argparse
from typing import Any

from pdelta.cli.arguments import (
    Commands,
    add_command,
    add_force_argument,
    add_parallel_arguments,
    check_plot_path,
)
from pdelta.cli.output import print_result

_OPTIONS_BY_EXPERIMENT = {
    "table1": ("columns", "sets", "folds", "scheduler"),
    "local": ("plot", "samples"),
}
_DEFAULT_PLOT_PATH = "pdelta-local.png"


def register_commands(commands: Commands) -> None:
    parser = add_command(commands, "reproduce", run_reproduce)
    add = parser.add_argument
    add(
        "experiment",
        choices=list(_OPTIONS_BY_EXPERIMENT),
        help="Table 1 of the p-delta paper, or the two experiments of Vlachos's local rule",
    )
    add("--repetitions", metavar="R", type=int, help="default: 10 for table1, 20 for local")
    add("--seed", metavar="S", type=int, default=0, help="seeds the row order and initial weights")
    add_force_argument(parser)

    group = parser.add_argument_group("table1")
    add = group.add_argument
    add("--data", metavar="DIR", help="the directory of the data sets; default: download them")
    add(
        "--columns",
        metavar="A,B",
        help="default: paper_mode,literal,madaline,mlp,tree,svm,default; `all` adds the variants",
    )
    add("--sets", metavar="A,B", help="default: BC,CH,CR,DI,HD,IO,SI,SN")
    add("--folds", metavar="K", type=int, help="default: 10")
    add_parallel_arguments(group, "folds")

    add = parser.add_argument_group("local").add_argument
    add("--plot", metavar="FILE", help=f"a png, svg or pdf file; default: {_DEFAULT_PLOT_PATH}")
    add("--samples", metavar="N", type=int, help="default: 40,000 for the maximum, 4,000 for XOR")


def run_reproduce(arguments: argparse.Namespace) -> None:
    """Rerun a paper's experiments, and print the results beside any published ones."""
    for experiment, names in _OPTIONS_BY_EXPERIMENT.items():
        if experiment != arguments.experiment and (invalid := _get_specified(arguments, *names)):
            raise ValueError(f"--{next(iter(invalid))} belongs to `reproduce {experiment}`")
    if arguments.experiment == "table1":
        _reproduce_table1(arguments)
    else:
        _reproduce_local(arguments)


def _get_specified(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named arguments that are not None."""
    return {name: value for name in names if (value := vars(arguments)[name]) is not None}


def _reproduce_table1(arguments: argparse.Namespace) -> None:
    from pdelta.paper import table1
    from pdelta.support.parallel import use_cluster

    options = _get_specified(arguments, "repetitions", "folds", "seed")
    if arguments.columns is not None:
        names = arguments.columns.lower().replace(",", " ").split()
        options["columns"] = list(table1.COLUMNS) if names == ["all"] else names
    if arguments.sets is not None:
        options["sets"] = arguments.sets.upper().replace(",", " ").split()
    with use_cluster(arguments.scheduler):
        table = table1.reproduce(arguments.data, n_jobs=arguments.jobs, progress=True, **options)
    print_result(arguments, table.to_dict(), str(table))


def _reproduce_local(arguments: argparse.Namespace) -> None:
    from pdelta.paper import local
    from pdelta.paper.local_plot import plot_error_curves

    plot_path = arguments.plot or _DEFAULT_PLOT_PATH
    check_plot_path(arguments, plot_path)
    options = _get_specified(arguments, "repetitions", "seed", "samples")
    result = local.reproduce(progress=True, **options)
    plot_error_curves(plot_path, result)
    text = f"{result}\n\nThe error curves are in {plot_path}."
    print_result(arguments, {**result.to_dict(), "plot": plot_path}, text)
