"""The circuit of a multi-layer perceptron that learns by Vlachos's layer-local rule."""
