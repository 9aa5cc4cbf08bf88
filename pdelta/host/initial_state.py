"""Decide whether a session starts from the chip's state or from the model's."""

from dataclasses import replace

import numpy as np

from pdelta.golden.base.state import COUNTERS
from pdelta.host.history import (
    History,
    StateRecord,
    compute_model_digest,
    compute_state_digest,
    is_saved,
    read_state_record,
)
from pdelta.model import Model
from pdelta.support.messages import Message, Option

_MIN_WEIGHT_SIMILARITY = 0.9
"""Without a record: the cosine between the weights from which a state counts as a descendant."""


def find_state_to_keep(
    model: Model,
    chip_model: Model,
    history: History,
    *,
    was_used: bool,
    keep_state: bool,
    skip: int,
) -> StateRecord | None:
    """Return the record of the chip's state if it is kept, or None if the model's replaces it.

    `chip_model` is `model` with the chip's state. That is kept if it descends from `model`, or with
    `keep_state`. Otherwise it is replaced, unless that would discard unsaved learning, which raises
    `ValueError`. `was_used` is whether any host has connected since the chip's reset. `skip` is the
    number of rows after which a run resumes learning.
    """
    if compute_state_digest(chip_model) == compute_state_digest(model) and not keep_state:
        return None
    model_digest, exact_record = compute_model_digest(model), read_state_record(chip_model)
    record = exact_record
    if record is None and was_used and (unclosed := history.read_unclosed_record()):
        record = StateRecord(unclosed.ancestors, unclosed.drawn, bool(unclosed.ancestors))
    assumed_record = StateRecord((model_digest,), model.shuffle.drawn, is_learned=True)
    if keep_state:
        is_changed = compute_state_digest(chip_model) != compute_state_digest(model)
        return record or replace(assumed_record, is_learned=is_changed)
    if record is None:
        if not was_used or not chip_model.state.samples:
            return None  # The state is that of the bitstream, or is untrained.
        if not skip and _resembles_descendant(chip_model, model):
            return assumed_record
    elif model_digest in record.ancestors:
        model_record = read_state_record(model)
        if not skip or model_record is None or model_record.next_row != skip:
            if exact_record or not skip:
                return record
        elif exact_record is None:
            return None  # The run failed after the checkpoint `model`, and repeats those rows.
    if record is not None and is_saved(record, chip_model):
        return None
    condition = t"end at {Option('skip', skip)}" if skip else t"descend from this model"
    raise ValueError(
        Message(
            t"the chip holds unsaved learning ({chip_model.state.samples:,} samples in all) that "
            t"is not known to {Message(condition)}: to save it, run the model that it started from "
            t"with {Option('keep_state', True)} and {Option('output', 'FILE')}; to discard it, "
            t"add {Option('keep_state', False)}"
        )
    )


def _resembles_descendant(chip_model: Model, model: Model) -> bool:
    """Return whether the counters could follow from those of `model`, and the weights are near.

    This is the evidence for a state that another computer's session has left.
    """
    state, origin = chip_model.state, model.state
    samples, *events = (getattr(state, name) - getattr(origin, name) for name in COUNTERS)
    if state.samples < (1 << model.parameters.counter_bits) - 1 and (
        samples <= 0 or not all(0 <= count <= samples for count in events)
    ):
        return False
    weights, origin_weights = (item.weights.ravel().astype(float) for item in (state, origin))
    norms = np.linalg.norm(weights) * np.linalg.norm(origin_weights)
    return bool(weights @ origin_weights > _MIN_WEIGHT_SIMILARITY * norms)
