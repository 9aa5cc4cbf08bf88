"""Replay: after each labelled sample, the learner trains on stored ones."""
