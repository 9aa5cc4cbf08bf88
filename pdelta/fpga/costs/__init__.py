"""The cost model of each learner, of each front end, and of the sample memory."""
