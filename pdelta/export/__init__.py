"""A model as an IP core: Verilog, a C header, a register reference and a testbench."""

from pdelta.export.adc import Adc
from pdelta.export.directory import Export, export

__all__ = ["Adc", "Export", "export"]
