"""The interfaces that all learners implement, the tasks, and numba support."""
