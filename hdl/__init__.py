"""The circuits, as Amaranth components."""

from pdelta.hdl.base.bus_map import Register
from pdelta.hdl.local.network import LocalNetwork
from pdelta.hdl.local.plan import LocalFolding, LocalPlan
from pdelta.hdl.perceptron.learner import Learner
from pdelta.hdl.perceptron.memory_map import MemoryMap, Region
from pdelta.hdl.perceptron.plan import Folding, Plan

__all__ = [
    "Folding",
    "Learner",
    "LocalFolding",
    "LocalNetwork",
    "LocalPlan",
    "MemoryMap",
    "Plan",
    "Region",
    "Register",
]
