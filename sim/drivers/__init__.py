"""The digital simulators: CXXRTL, and Icarus Verilog or Verilator through cocotb."""
