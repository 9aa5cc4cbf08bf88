"""The analog learner: batches of simulated chips, sweeps, co-simulation and export."""
