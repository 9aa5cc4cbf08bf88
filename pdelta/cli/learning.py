"""The `train`, `predict` and `evaluate` commands."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from pdelta.cli.arguments import (
    Commands,
    add_command,
    add_data_arguments,
    add_force_argument,
    add_parallel_arguments,
    add_set_argument,
    check_output_path,
    check_plot_path,
    get_single_column,
    read_data,
)
from pdelta.cli.messages import SETTING_FLAGS
from pdelta.cli.output import format_count, print_notes, print_result
from pdelta.support.outputs import FileKind

if TYPE_CHECKING:
    from pdelta.golden.base.parameters import LearnerParameters
    from pdelta.model import Model
    from pdelta.training.settings import Keywords


def register_commands(commands: Commands) -> None:
    parser = add_command(commands, "train", run_train)
    add_data_arguments(parser)
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument("--resume", metavar="MODEL", help="continue training this model")
    _add_training_arguments(parser)

    parser = add_command(commands, "predict", run_predict)
    parser.add_argument("model", metavar="MODEL", help="a model file from train")
    add_data_arguments(parser)
    parser.add_argument("--group", metavar="COLUMN", help="identifies each row's recording")

    parser = add_command(commands, "evaluate", run_evaluate)
    add_data_arguments(parser)
    parser.add_argument("--folds", metavar="K", type=int, help="default: 5")
    add = parser.add_argument
    add("--stream", action="store_true", help="predict each row before learning it, in table order")
    add(
        "--warmup",
        metavar="ROWS",
        type=int,
        help="with --stream: first train on these rows; default: a tenth, at most 2,000",
    )
    _add_training_arguments(parser)


def _add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--target",
        metavar="COLUMN",
        action="append",
        help="a name, or a number from 1; default: the last column",
    )
    add("--ignore", metavar="COLUMN", action="extend", nargs="+", help="columns to exclude")
    add("--task", choices=("classification", "regression"), help="default: from the target")
    add("--cores", metavar="N", type=int, help="perceptrons per output; default: from the data")
    add("--layers", metavar="SIZES", help="a multi-layer learner: hidden sizes as in 8,8, or auto")
    add(
        "--rule",
        help="window (the default), pdelta, or a JSON file with a step table; "
        "with --layers, linear (the default) or half",
    )
    add("--seed", metavar="S", type=int, help="default: 0")
    add_set_argument(
        parser, "set any parameter, such as margin=0.2 learning_rate=2^-6 ramps=0 samples=50000"
    )
    add("--plot", metavar="FILE", help="plot the learning curve and the errors: png, svg or pdf")
    add_force_argument(parser)
    add_parallel_arguments(parser, "fits")
    add = parser.add_argument_group("signals, whose rows are time steps").add_argument
    add("--taps", metavar="K", type=int, help="predict from the latest K rows")
    add("--horizon", metavar="H", type=int, help="forecast the target H rows ahead")
    add("--decision-delay", metavar="D", type=int, help="delay each prediction by D rows")
    add(
        "--group",
        metavar="COLUMN",
        action="append",
        help="identifies each row's recording; splits keep it intact",
    )
    add(
        "--decision-directed",
        action="store_const",
        const=True,
        help="let the chip learn from its own decisions where a row has no target",
    )


def _parse_settings(arguments: argparse.Namespace) -> Keywords:
    """Return the keyword arguments for training, validated before any table is read."""
    from pdelta.golden.local.parameters import LOCAL_RULES
    from pdelta.golden.parameters import RULES
    from pdelta.training.settings import Settings, parse_setting

    settings: Keywords = dict(map(parse_setting, arguments.set or ()))
    flag_values = vars(arguments) | {"group": get_single_column(arguments, "group")}
    settings |= {name: flag_values[name] for name in SETTING_FLAGS if flag_values[name] is not None}
    if (rule := arguments.rule) not in (None, *RULES, *LOCAL_RULES) and "layers" not in settings:
        if not Path(rule).exists():
            raise ValueError(f"--rule must be window, pdelta or a file, and there is no {rule!r}")
        settings |= {"rule": "custom", "steps": rule}
    Settings.from_dict(settings)
    return settings


def _describe_learner(parameters: LearnerParameters) -> tuple[dict[str, object], str]:
    """Return the JSON fields and the text that are specific to the type of learner."""
    from pdelta.golden.local.parameters import LocalParameters
    from pdelta.golden.parameters import Parameters

    output_count = parameters.task.output_count
    fields: dict[str, object]
    match parameters:
        case LocalParameters():
            sizes = "-".join(map(str, (parameters.features, *parameters.layers, output_count)))
            text = f"layers {sizes} with {parameters.weights:,} weights"
            fields = {"layers": parameters.layers, "delays": parameters.delays}
        case Parameters():
            committees = f"{output_count} committees of " if output_count > 1 else ""
            text = f"{committees}{parameters.cores} cores × {parameters.inputs} weights"
            fields = {"cores": parameters.cores}
        case _:
            raise TypeError(f"unknown type of learner: {type(parameters).__name__}")
    return {"rule": parameters.rule, **fields}, f"{text}, {parameters.rule} rule"


def _describe_model(model: Model) -> tuple[dict[str, object], list[str]]:
    """Return the JSON fields and the lines of text that describe `model`."""
    from pdelta.golden.frontend.parameters import Taps

    parameters, state = model.parameters, model.state
    learner_fields, learner_text = _describe_learner(parameters)
    # The state's counter saturates. The shuffle's does not, but omits what a chip has streamed.
    sample_count = max(state.samples, model.shuffle.drawn)
    max_count = (1 << parameters.counter_bits) - 1
    fields = {
        "classes": parameters.classes,
        "inputs": parameters.inputs,
        "weights": parameters.weights,
        "taps": parameters.taps,
        "horizon": parameters.horizon,
        "decision_delay": parameters.decision_delay,
        **learner_fields,
        "samples": sample_count,
        "saturations": state.saturations,
    }
    lines = [
        f"learner     {learner_text}, "
        f"{format_count(sample_count, max_count)} samples, "
        f"{format_count(state.saturations, max_count)} weight saturations"
    ]
    if isinstance(front_end := parameters.front_end, Taps):
        offsets = {"horizon": front_end.horizon, "decision delay": front_end.decision_delay}
        lines.append(
            f"signal      {front_end.taps} tap{'s' * (front_end.taps > 1)} "
            f"of {front_end.channels} channel{'s' * (front_end.channels > 1)}"
            + "".join(f", {name} {steps}" for name, steps in offsets.items() if steps)
        )
    return fields, lines


def run_train(arguments: argparse.Namespace) -> None:
    """Train a model on a table."""
    from pdelta.model import Model
    from pdelta.support.parallel import use_cluster
    from pdelta.training.fitting import resume, train

    settings, target = _parse_settings(arguments), get_single_column(arguments, "target")
    check_plot_path(arguments, arguments.plot, [arguments.data, arguments.resume])
    check_output_path(arguments, arguments.output, FileKind.MODEL, [arguments.data])
    if arguments.plot and Path(arguments.plot).resolve() == Path(arguments.output).resolve():
        raise ValueError(f"-o and --plot must be different files, not both {arguments.output}")
    if arguments.resume:
        settings |= {"target": target, "seed": arguments.seed}
        model = Model.load(arguments.resume)
        result = resume(model, read_data(arguments), progress=True, **settings)
    else:
        settings |= {"seed": arguments.seed or 0, "n_jobs": arguments.jobs, "progress": True}
        with use_cluster(arguments.scheduler):
            result = train(read_data(arguments), target, **settings)
    model, reported_score = result.model, result.validation or result.training
    model.save(arguments.output)
    print_notes(arguments, result.notes)
    if arguments.plot:
        from pdelta.training.plots import save_training_plot

        split_name = result.held_out or "the training rows"
        save_training_plot(
            arguments.plot, model.encoding.target, [result.curve], reported_score, split_name
        )
    model_fields, model_lines = _describe_model(model)
    target_name, row_count = model.encoding.target.column, len(result.training.actual)
    fields = {
        **reported_score.to_dict(),
        "model": arguments.output,
        "target": target_name,
        "rows": row_count,
        "training_score": result.training.score,
        "validation_score": result.validation and result.validation.score,
        "held_out": result.held_out,
        **model_fields,
        "notes": result.notes,
    }
    lines = [
        f"target      {target_name!r}, in {row_count:,} rows",
        *model_lines,
        f"training    {result.training}",
        *([f"validation  {result.validation}, on {result.held_out}"] if result.validation else []),
        f"wrote       {arguments.output}",
    ]
    print_result(arguments, fields, "\n".join(lines))


def run_predict(arguments: argparse.Namespace) -> None:
    """Print a model's prediction for each row of a table."""
    from pdelta.cli.predictions import PredictionPrinter
    from pdelta.model import Model
    from pdelta.model.prediction import predict

    model = Model.load(arguments.model)
    result = predict(model, read_data(arguments), arguments.group)
    print_notes(arguments, result.notes)
    printer = PredictionPrinter(arguments, model)
    printer.print_batch(result.predictions)
    printer.finish(result.to_dict() if arguments.json else {})


def run_evaluate(arguments: argparse.Namespace) -> None:
    """Score training on a table by cross-validation, or as a stream."""
    if arguments.stream and arguments.folds is not None:
        raise ValueError("--folds cannot be combined with --stream, which keeps the rows in order")
    if not arguments.stream and arguments.warmup is not None:
        raise ValueError("--warmup needs --stream")
    settings = _parse_settings(arguments) | {"seed": arguments.seed or 0, "n_jobs": arguments.jobs}
    settings |= {"target": get_single_column(arguments, "target"), "progress": True}
    check_plot_path(arguments, arguments.plot, [arguments.data])
    if arguments.stream:
        _evaluate_stream(arguments, settings)
    else:
        _evaluate_folds(arguments, settings)


def _evaluate_stream(arguments: argparse.Namespace, settings: Keywords) -> None:
    from pdelta.support.parallel import use_cluster
    from pdelta.training.stream_evaluation import evaluate_stream

    with use_cluster(arguments.scheduler):
        result = evaluate_stream(read_data(arguments), warmup=arguments.warmup, **settings)
    print_notes(arguments, result.notes)
    if arguments.plot:
        from pdelta.training.plots import save_stream_plot

        save_stream_plot(arguments.plot, result)
    fields = {**result.to_dict(), "target": result.target.column, "notes": result.notes}
    print_result(arguments, fields, str(result))


def _evaluate_folds(arguments: argparse.Namespace, settings: Keywords) -> None:
    from pdelta.support.parallel import use_cluster
    from pdelta.training.evaluation import evaluate

    if arguments.folds is not None:
        settings = settings | {"folds": arguments.folds}
    with use_cluster(arguments.scheduler):
        result = evaluate(read_data(arguments), **settings)
    print_notes(arguments, result.notes)
    if arguments.plot:
        from pdelta.training.plots import save_training_plot

        save_training_plot(
            arguments.plot, result.target, result.curves, result.overall, result.held_out
        )
    fields = {
        **result.overall.to_dict(),
        "target": result.target.column,
        "standard_error": result.standard_error,
        "folds": [fold.score for fold in result.folds],
        "rows": len(result.overall.actual),
        "held_out": result.held_out,
        "notes": result.notes,
    }
    standard_error = result.overall.format_value(result.standard_error)
    text = (
        f"{result.overall}\n{len(result.folds)} folds of {result.held_out}, standard error "
        f"{standard_error}; the target is {result.target.column!r}"
    )
    print_result(arguments, fields, text)
