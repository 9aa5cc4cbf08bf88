"""The PLL, DSP and RAM primitives of each FPGA family: one `Family` subclass per file."""
