"""Property monitors for the real circuit, and a prover. docs/proofs.md states the properties.

The prover is ABC's property-directed reachability (PDR), which is part of Yosys. It finds either an
inductive invariant that excludes every violation, or a counterexample from power-up.
"""

from amaranth import Cat, ClockDomain, Fragment, Module, Mux, Signal, Value
from amaranth.back import rtlil

from pdelta.hdl import Region, Register
from pdelta.hdl.lib.pipeline import Counter, ShiftRegister, add_delay, add_register
from pdelta.hdl.lib.register_memory import RegisterMemory
from pdelta.support.tools import run_yosys

TIMEOUT_SECONDS = 300


def prove_properties(m, inputs, violations, directory):
    """Return "proven", "refuted" or "open" for each name in `violations`.

    The property is that `violations[name]` stays low for all values of `inputs` and the reset.
    """
    m.domains.sync = sync = ClockDomain()
    violated = Signal(len(violations))
    m.d.comb += violated.eq(Cat(Value.cast(value).any() for value in violations.values()))
    ports = [sync.clk, sync.rst, *map(Value.cast, inputs), violated]
    # Merging provably equal flip-flops can discharge a property, and PDR then reports no result.
    # `dprove` therefore also checks whether the remaining logic holds in every state.
    commands = "".join(
        f"&read design.aig; &cone -O {i}; &scl; &lcorr; &dc2; &put; addflop; "
        f"pdr -T {TIMEOUT_SECONDS}; write_status {i}.pdr; "
        f"cone -a -O 0; dprove; write_status {i}.dprove\n"
        for i in range(len(violations))
    )
    # Yosys runs ABC only for technology mapping, so the script saves a dummy gate and returns it.
    (directory / "prove.abc").write_text(
        f"set abcout abc.log\nwrite_blif gate.blif\n{commands}read_blif gate.blif; strash; map\n"
    )
    (directory / "gate.v").write_text(
        "module gate(input a, b, output y); and(y, a, b); endmodule\n"
    )
    script = (
        "hierarchy -top top; proc -norom; flatten; setattr -unset keep; opt_clean; memory_map; "
        "setundef -zero -init; opt_expr; opt_clean; techmap; dffunmap; aigmap; opt_clean; "
        "write_aiger -zinit design.aig; "
        "design -reset; read_verilog gate.v; techmap; abc -script prove.abc"
    )
    run_yosys(rtlil.convert(m, ports=ports, emit_src=False), script, directory)

    def read_result(index):
        pdr, dprove = ((directory / f"{index}.{tool}").read_text() for tool in ("pdr", "dprove"))
        if "snl_SAT" in pdr:
            return "refuted"
        return "proven" if "snl_UNSAT" in pdr + dprove else "open"

    return {name: read_result(index) for index, name in enumerate(violations)}


def iterate_fragments(fragment):
    yield fragment
    for subfragment, *_ in fragment.subfragments:
        yield from iterate_fragments(subfragment)


def override_signal(design, signal, value):
    """Drive a combinational `signal` of the fragment `design` with `value`; return its driver."""
    ((fragment, statement),) = (
        (fragment, statement)
        for fragment in iterate_fragments(design)
        for statement in fragment.statements.get("comb", ())
        if getattr(statement, "lhs", None) is signal
    )
    fragment.add_statements("comb", signal.eq(value))
    return statement.rhs


def _abstract_memories(design, exempt):
    """Replace the read data of each memory not in `exempt` with a free input; return those inputs.

    That over-approximates any contents that the memory can have.
    """
    free_inputs = []
    for fragment in iterate_fragments(design):
        memory = fragment.origins[0] if fragment.origins else None
        if isinstance(memory, RegisterMemory) and memory not in exempt:
            read_data = Cat(memory.read_data)
            free_inputs.append(Signal(len(read_data)))
            fragment.add_statements("comb", read_data.eq(free_inputs[-1]))
    return free_inputs


def _build_stream_violations(m, learner, accepted, write_request):
    """Each sample requests one FIFO write, on time, and the FIFO delivers each write once.

    The FIFO's `w_en` is a free input, and `write_request` is the signal that drove it.
    """
    fifo, predictions = learner.output_fifo, learner.predictions
    payload, transfer = predictions.payload.as_value(), predictions.valid & predictions.ready
    in_flight = ShiftRegister(m, accepted, "in_flight", reset_less=False)
    level, outstanding = Signal(range(fifo.depth + 2)), Signal(range(fifo.depth + 2))
    stalled, had_spurious_write = Signal(), Signal(reset_less=True)
    m.d.sync += [
        stalled.eq(predictions.valid & ~predictions.ready),
        level.eq(level + fifo.w_en - transfer),
        outstanding.eq(outstanding + accepted - transfer),
        # The property "fixed latency" excludes this.
        had_spurious_write.eq(had_spurious_write | (level + fifo.w_en > outstanding)),
    ]
    has_changed = ~predictions.valid | (payload != add_register(m, payload, "previous_payload"))
    is_inconsistent = (predictions.valid != level.any()) | (outstanding > fifo.depth)
    return {
        "stable output": stalled & has_changed,
        "fixed latency": write_request != in_flight[learner.plan.latency - 1],
        "delivered once": is_inconsistent & ~had_spurious_write,
    }


def _build_term_limit_monitor(m, term, enable, ends_sweep, max_count):
    """Return whether a sweep has had more than `max_count` non-zero terms, including this one."""
    count = Signal(range(max_count + 2), reset_less=True)
    exceeds_limit = count + term.any() > max_count
    with m.If(enable & (count <= max_count)):
        m.d.sync += count.eq(Mux(ends_sweep & ~exceeds_limit, 0, count + term.any()))
    return enable & exceeds_limit | (count > max_count)


def _collect_overflows(components, name):
    signals = [component.overflows[name] for component in components if name in component.overflows]
    return Cat(signals).any()


def build_monitors(learner, inject_fault=lambda design, learner: None):
    """Return the module, its free inputs, and the violation signal of each property.

    The properties of squares require a parallel learner of one core at the beginning of a sweep.
    `inject_fault` may modify the elaborated design.
    """
    m, plan, bus = Module(), learner.plan, learner.bus
    samples, slot = learner.samples, learner.sequencer.slot
    m.submodules.learner = design = Fragment.get(learner, None)
    inject_fault(design, learner)
    renormalisers = [core.renormaliser for core in learner.cores]
    exempt = [learner.vote.pending, *(renormaliser.norm_errors for renormaliser in renormalisers)]
    free_words = _abstract_memories(design, exempt)
    # Two cut points split the proofs: the FIFO's writes, and the terms of the sum of squares.
    renormaliser = renormalisers[0]
    free_write, free_term = Signal(), Signal.like(renormaliser.square_sum)
    write_request = override_signal(design, learner.output_fifo.w_en, free_write)
    term = override_signal(design, renormaliser.square_sum, free_term)

    def is_never_written(condition):
        was_written = Signal(reset_less=True)
        m.d.sync += was_written.eq(was_written | bus.cyc & bus.stb & bus.we & condition)
        return ~was_written

    transfer, region = samples.valid & samples.ready, plan.memory_map.layout(bus.adr).region
    accepted = transfer & Counter(m, plan.beats, transfer, "beat", reset_less=False).last
    starts_pass = slot.tick & slot.first_chunk & slot.first_core_group & slot.first_committee_group
    learn_requested = add_register(m, accepted & samples.payload.learn, "learn_requested")
    writes_invalid_code = Cat(
        bus.dat_w.word_select(index, 2).all() for index in range(plan.folding.committees)
    ).any()
    # A sweep adds at most one square per input, and that many squares of any size fit.
    issued, max_terms = slot.learn & slot.last_chunk, plan.parameters.inputs
    term_valid, hit, ends_sweep = add_delay(
        m, Cat(issued, slot.hit0, slot.ends_sweep), plan.square_stage, "term_valid"
    )
    accumulates = renormaliser.norm_errors.write_enable
    components = [learner.vote, learner.pending_queue, *learner.cores, *renormalisers]
    violations = _build_stream_violations(m, learner, accepted, write_request) | {
        "learned once": (starts_pass & slot.learn) != learn_requested,
        "valid broadcast": Cat(core.broadcast.all() for core in learner.cores).any()
        & is_never_written((region == Region.PENDING_BROADCASTS) & writes_invalid_code),
        "accumulators fit": _collect_overflows(components, "dot")
        | _collect_overflows(components, "count"),
        "exact weights": _collect_overflows(components, "weight")
        & is_never_written(region == Region.WEIGHTS),
        "squares of hits only": (accumulates != term_valid) | term_valid & term.any() & ~hit,
        "hits per sweep": _build_term_limit_monitor(
            m, slot.hit0, issued, slot.ends_sweep, max_terms
        )
        & is_never_written(bus.adr == Register.SWEEP),
        "squares fit": renormaliser.overflows["squares"]
        & ~_build_term_limit_monitor(m, free_term, accumulates, ends_sweep, max_terms)
        & is_never_written(region == Region.SQUARES),
    }
    stream_inputs = [samples.valid, samples.payload, learner.predictions.ready]
    bus_inputs = [bus.cyc, bus.stb, bus.we, bus.adr, bus.dat_w]
    return m, [*stream_inputs, free_write, free_term, *free_words, *bus_inputs], violations
