"""A generator of FPGA hardware that learns by itself.

The public names are imported lazily, to keep the start-up time of the command line low.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pdelta.data.table import read_table as read_table
    from pdelta.golden.local.parameters import LocalParameters as LocalParameters
    from pdelta.golden.parameters import Parameters as Parameters
    from pdelta.host.device import Device as Device
    from pdelta.model import Model as Model
    from pdelta.model.scoring import score as score
    from pdelta.training.estimators import LocalMLPClassifier as LocalMLPClassifier
    from pdelta.training.estimators import LocalMLPRegressor as LocalMLPRegressor
    from pdelta.training.estimators import PDeltaClassifier as PDeltaClassifier
    from pdelta.training.estimators import PDeltaRegressor as PDeltaRegressor
    from pdelta.training.evaluation import evaluate as evaluate
    from pdelta.training.fitting import resume as resume
    from pdelta.training.fitting import train as train
    from pdelta.training.stream_evaluation import evaluate_stream as evaluate_stream

_MODULES = {
    "Device": "host.device",
    "LocalMLPClassifier": "training.estimators",
    "LocalMLPRegressor": "training.estimators",
    "LocalParameters": "golden.local.parameters",
    "Model": "model",
    "PDeltaClassifier": "training.estimators",
    "PDeltaRegressor": "training.estimators",
    "Parameters": "golden.parameters",
    "evaluate": "training.evaluation",
    "evaluate_stream": "training.stream_evaluation",
    "read_table": "data.table",
    "resume": "training.fitting",
    "score": "model.scoring",
    "train": "training.fitting",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'pdelta' has no attribute {name!r}")
    return getattr(import_module(f"pdelta.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
