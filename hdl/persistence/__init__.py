"""A learner's state as a checkpoint, and the circuit that restores one."""
