"""Front ends, which turn the steps of a signal into a learner's samples."""
