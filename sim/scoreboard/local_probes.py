"""The probes of a multi-layer learner."""

from collections.abc import Iterator

import numpy as np
from amaranth import Value
from numpy.typing import NDArray

from pdelta.golden.base.learner import LearnerTrace
from pdelta.golden.local.kernel import Trace
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.hdl.lib.grids import build_index_grid
from pdelta.hdl.local.network import LocalNetwork
from pdelta.hdl.local.plan import LocalPlan
from pdelta.sim.scoreboard.probes import Expectation, LearnerProbes, expect_strobes
from pdelta.sim.scoreboard.timing import Timetable


class LocalProbes(LearnerProbes):
    """Observes each layer's starts and streams, and each neuron's dot product and weights."""

    plan: LocalPlan

    def get_signals(self, learner: LearnerPorts) -> dict[str, list[Value]]:
        assert isinstance(learner, LocalNetwork)
        signals: dict[str, list[Value]] = {}
        for index, layer in enumerate(learner.layers):
            memories = [memory for neuron in layer.neurons for memory in neuron.weights]
            layer_signals = {
                "start": [layer.start],
                "outputs.valid": [layer.outputs.beats.valid],
                "outputs": list(layer.outputs.beats.payload["values"]),
                "desired.valid": [layer.desired_outputs.valid],
                "desired": list(layer.desired_outputs.payload),
                "dots": [neuron.dot for neuron in layer.neurons],
                "weights_written": [layer.neurons[0].control.write],
                "weights": [memory.write_data[0] for memory in memories],
            }
            signals |= {f"layer{index}.{name}": values for name, values in layer_signals.items()}
        return signals

    def generate_expectations(
        self, table: Timetable, trace: LearnerTrace, updates: NDArray, flushes: NDArray
    ) -> Iterator[Expectation]:
        assert isinstance(trace, Trace)
        plan, clock_count, first_neuron, first_weight = self.plan, len(table.reset), 0, 0
        for index, layer in enumerate(plan.layers):
            shape, name, starts = layer.shape, f"layer{index}", table.layer_starts[index][:, None]
            groups, chunks = np.indices((shape.group_count, shape.chunk_count)).reshape(2, -1)
            slot_clocks = (
                starts + layer.get_issue_clock(0, 0) + groups * shape.group_clocks + chunks
            )
            weight_clocks = slot_clocks + layer.weight_stage + 1
            group_ends = slot_clocks[:, shape.chunk_count - 1 :: shape.chunk_count]
            groups, beats = np.divmod(np.arange(shape.output_beat_count), shape.beats_per_group)
            output_clocks = group_ends[:, groups] + layer.output_stage + beats
            output_clocks = np.where(flushes[:, None], -1, output_clocks)
            feedback_starts = table.layer_starts[min(index + 1, len(plan.layers) - 1)][:, None]
            beat_offsets = np.arange(1 - shape.output_beat_count, 1)
            desired_clocks = feedback_starts + plan.feedback_clocks[index] + beat_offsets
            desired_clocks = np.where(updates[:, None], desired_clocks, -1)

            yield expect_strobes(f"{name}.start", clock_count, starts)
            yield expect_strobes(f"{name}.outputs.valid", clock_count, output_clocks)
            yield expect_strobes(f"{name}.desired.valid", clock_count, desired_clocks)
            yield expect_strobes(f"{name}.weights_written", clock_count, weight_clocks)
            for probe, description, clocks, values, column_count in (
                ("dots", "dot product", group_ends + layer.dot_stage, trace.dots, shape.units),
                ("outputs", "output", output_clocks, trace.outputs, shape.output_width),
                ("desired", "desired output", desired_clocks, trace.desired, shape.output_width),
            ):
                yield Expectation(
                    f"{name}.{probe}",
                    clocks,
                    values[:, first_neuron:].copy(),
                    build_index_grid(shape.neurons, column_count),
                    f"{description} of neuron {{index}} in layer {index}",
                )
            weight_count = shape.neurons * shape.inputs
            yield Expectation(
                f"{name}.weights",
                weight_clocks,
                trace.weights[:, first_weight : first_weight + weight_count].copy(),
                shape.weight_grid.reshape(shape.slot_count, -1),
                f"weight {{column}} of neuron {{row}} in layer {index}",
                shape.inputs,
            )
            first_neuron += shape.neurons
            first_weight += weight_count
