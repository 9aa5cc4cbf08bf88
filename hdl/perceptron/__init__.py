"""The circuit of a parallel perceptron."""
