"""The golden models: parameters, state and the arithmetic that the hardware must reproduce."""
