"""What a kernel does with each sample. The codes are plain integers, which numba can inline."""

PREDICT = 0
"""Run the forward pass only. The state does not change."""
LEARN = 1
"""Run the forward pass, enqueue the sample's update, and apply the oldest pending update."""
FLUSH = 2
"""Like `LEARN` on an all-zero sample, but only the saturation counter can advance."""
