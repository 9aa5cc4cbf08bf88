"""What the circuits of all learners share: ports, controller, register file, bus map and plan."""
