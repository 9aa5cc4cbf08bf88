"""The sample memory, and the circuits that replay its rows in shuffled epochs."""
