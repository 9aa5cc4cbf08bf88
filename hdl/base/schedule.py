"""The learning-rate schedule."""

from amaranth import Module, Mux, Value

from pdelta.hdl.base.registers import RegisterFile


def build_rate_schedule(
    m: Module, registers: RegisterFile, stage_samples: int, sample_trained: Value
) -> None:
    """Halve the learning rate after every `stage_samples` strobes, until it reaches its floor."""
    values, updates = registers.values, registers.updates
    ends_stage = values.stage[-1]  # The sign bit: STAGE counts down to −1.
    is_above_floor = values.halvings < values.floor_halvings
    m.d.comb += [
        updates.stage.enable.eq(sample_trained),
        updates.stage.data.eq(Mux(ends_stage, stage_samples - 2, values.stage - 1)),
        updates.halvings.enable.eq(sample_trained & ends_stage & is_above_floor),
        updates.halvings.data.eq(values.halvings + 1),
    ]
