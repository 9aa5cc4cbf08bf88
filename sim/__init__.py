"""Simulation of the circuits, and their comparison with the golden model on every clock."""
