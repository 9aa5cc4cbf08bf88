"""Training a model on a table: problem, hyperparameter search, evaluation and estimators."""
