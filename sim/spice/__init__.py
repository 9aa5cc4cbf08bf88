"""Simulation of the analog circuit in ngspice."""
