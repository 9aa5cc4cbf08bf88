"""The circuit of the `Taps` front end."""

from amaranth import Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.build import Platform

from pdelta.hdl.frontend.identity import FrontEndCircuit
from pdelta.hdl.lib.pipeline import Counter, build_mux


class DelayLine(FrontEndCircuit):
    """A tapped delay line, with the parameters and ports of `FrontEndCircuit`.

    It does not buffer a step: `steps.ready` stays low until the datapath has accepted all of the
    step's samples. With a horizon there are two: a training sample of the taps `horizon` steps ago,
    then a forecast from the newest taps. Only the forecast's prediction is forwarded.

    A reset preserves the taps; a step with `first` clears them.

    Latency: 0 clocks.
    """

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, step, samples = self._plan, self.steps.payload, self.samples
        parameters, channel_count = plan.parameters, plan.parameters.channels
        accepted = samples.valid & samples.ready
        beat = Counter(m, plan.feature_beat_count, accepted, "beat", reset_less=False)
        sample_index = Counter(
            m, parameters.front_end.samples_per_step, accepted & beat.last, "sample_index"
        )
        m.d.comb += [
            samples.valid.eq(self.steps.valid),
            self.steps.ready.eq(samples.ready & beat.last & sample_index.last),
            samples.payload.target.eq(step.target),
            samples.payload.learn.eq(step.learn & sample_index.first),
        ]

        taps: list[Value] = list(step.inputs)
        with m.If(self.steps.valid & self.steps.ready):
            for index in range(channel_count * parameters.front_end.history_steps):
                taps.append(Signal(taps[0].shape(), name=f"tap{index}", reset_less=True))
                m.d.sync += taps[-1].eq(Mux(step.first & (index >= channel_count), 0, taps[index]))

        ages = (parameters.horizon, 0) if parameters.horizon else (0,)
        for lane, port in enumerate(samples.payload.inputs):
            features = range(lane, parameters.features, plan.features_per_beat)
            # The top bit of each mux input flags a tap of an earlier step, which `first` masks.
            windows = [
                build_mux(
                    [Cat(taps[i], Const(i >= channel_count, 1)) for i in tap_indices], beat.value
                )
                for tap_indices in ([age * channel_count + i for i in features] for age in ages)
            ]
            selected = build_mux(windows, sample_index.value)
            m.d.comb += port.eq(Mux(selected[-1] & step.first, 0, selected[:-1]))
        self._filter_predictions(m, sample_index.last)
        return m

    def _filter_predictions(self, m: Module, is_forecasting: Value) -> None:
        """Drop the prediction of a forecaster's training sample."""
        source, sink = self.sample_predictions, self.step_predictions
        forward: Value = Const(1)
        if self._plan.parameters.front_end.samples_per_step > 1:
            forward = Signal(name="forward", reset_less=True)
            with m.If(ResetSignal(allow_reset_less=True)):  # Drops all predictions in flight.
                m.d.sync += forward.eq(is_forecasting)
            with m.Elif(source.valid & source.ready):
                m.d.sync += forward.eq(~forward)
        m.d.comb += [
            sink.payload.eq(source.payload),
            sink.valid.eq(source.valid & forward),
            source.ready.eq(sink.ready | ~forward),
        ]
