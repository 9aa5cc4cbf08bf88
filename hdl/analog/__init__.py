"""The analog learner: SPICE netlists of its cores, and the digital vote block above them."""
