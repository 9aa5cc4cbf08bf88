"""The circuits before a learner's datapath: one class per front end, and the ADC scaler."""
