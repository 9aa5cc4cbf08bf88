"""The flow, the cost coefficients and the clocks of each FPGA family: one `Backend` per file."""

from pdelta.fpga.families.base import Backend
from pdelta.fpga.families.ecp5 import Ecp5Backend
from pdelta.fpga.families.ice40 import Ice40Backend
from pdelta.hdl.technology.registry import get_family

__all__ = ["BACKENDS", "Backend", "get_backend"]

BACKENDS = {backend.family: backend for backend in (Ice40Backend(), Ecp5Backend())}


def get_backend(family_name: str) -> Backend:
    return BACKENDS[get_family(family_name)]
