"""Vlachos's layer-local rule: multi-layer perceptrons whose layers train independently."""
