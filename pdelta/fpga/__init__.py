"""From a model to a bitstream: resource estimates, the planner, the top level and the flow."""
