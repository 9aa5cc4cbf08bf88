"""The timing model, and the comparison of a circuit with the golden model on every clock."""
