"""Atomic files, messages, validation, parallel jobs, processes, the cache and the FPGA tools."""
