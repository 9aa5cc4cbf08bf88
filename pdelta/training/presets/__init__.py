"""The default hyperparameters of each learner, as candidates for the search."""
