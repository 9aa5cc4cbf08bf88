"""A cocotb testbench: the exported core between third-party AXI4-Stream and Wishbone models."""

import itertools
import pickle
import random
from copy import deepcopy
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource
from cocotbext.wishbone.driver import WBOp, WishboneMaster

from pdelta.golden.fixed import FixedLearner
from pdelta.hdl import Register
from pdelta.hdl.persistence import checkpoint

WISHBONE_SIGNALS = {"cyc": "cyc_i", "stb": "stb_i", "we": "we_i", "adr": "adr_i", "ack": "ack_o"}
WISHBONE_SIGNALS |= {"datwr": "dat_i", "datrd": "dat_o"}
TIMEOUT = {"timeout_time": 300, "timeout_unit": "us"}


class Bench:
    """Each test begins with a restore, so it also checks that no earlier state remains."""

    def __init__(self, dut):
        self.dut, self.rng = dut, np.random.default_rng(0)
        self.model, self.plan, self.is_raw = pickle.loads(Path("job.pickle").read_bytes())
        self.golden = FixedLearner(self.model.parameters, deepcopy(self.model.state))

    async def start(self):
        dut, pause_rng = self.dut, random.Random(0)
        dut.rst.value, dut.freeze.value, dut.flush.value, dut.restore.value = 1, 0, 0, 0
        dut.wb_cyc_i.value = dut.wb_stb_i.value = dut.s_axis_tvalid.value = 0
        Clock(dut.clk, 10, "ns").start(start_high=False)
        await ClockCycles(dut.clk, 2)
        streams = (AxiStreamBus.from_prefix(dut, name) for name in ("s_axis", "m_axis"))
        self.source = AxiStreamSource(next(streams), dut.clk, dut.rst, byte_lanes=1)
        self.sink = AxiStreamSink(next(streams), dut.clk, dut.rst, byte_lanes=1)
        self.bus = WishboneMaster(dut, "wb", dut.clk, signals_dict=WISHBONE_SIGNALS)
        self.source.set_pause_generator(pause_rng.random() < 0.3 for _ in itertools.count())
        dut.rst.value, dut.restore.value = 0, 1
        await self.wait_until_idle()
        return self

    async def wait_until_idle(self):
        await ClockCycles(self.dut.clk, 2)
        while self.dut.busy.value:
            await RisingEdge(self.dut.clk)

    def create_sample(self):
        """Return the tdata of a random sample, and its inputs."""
        if self.is_raw:
            codes = self.rng.integers(0, 4096, (1, 2))
            return [int(codes[0, 0] | codes[0, 1] << 16)], self.model.encode_inputs(codes)
        inputs = self.rng.integers(-128, 128, (1, 5))
        return np.append(inputs, 0).astype(np.int8).view("<u2").tolist(), inputs

    def send_samples(self, count):
        """Queue training samples, and return their expected predictions."""
        expected = []
        for target in self.rng.integers(3, size=count).tolist():
            words, inputs = self.create_sample()
            self.source.send_nowait(AxiStreamFrame(words, tuser=target << 1 | 1))
            expected += self.golden.train(inputs, np.array([target])).tolist()
        return expected

    async def receive_predictions(self, count):
        return [(await self.sink.recv()).tdata[0] & 0xFFFF for _ in range(count)]

    async def read_words(self, *addresses):
        results = await self.bus.send_cycle([WBOp(address) for address in addresses])
        return [int(result.datrd) for result in results]

    async def check_state(self):
        addresses = checkpoint.get_checkpoint_addresses(self.plan)
        words = dict(zip(addresses, await self.read_words(*addresses), strict=True))
        assert checkpoint.decode_checkpoint(self.plan, words) == self.golden.state
        assert self.sink.empty()


@cocotb.test(**TIMEOUT)
async def learns_while_the_bus_is_read_and_the_sink_stalls(dut):
    bench = await Bench(dut).start()
    await bench.bus.send_cycle([WBOp(Register.MARGIN, 9000)])
    bench.golden.state.margin, bench.sink.pause = 9000, True
    expected = bench.send_samples(40)
    await ClockCycles(dut.clk, 300)
    assert 0 < (await bench.read_words(Register.SAMPLES))[0] - bench.model.state.samples < 40
    bench.sink.set_pause_generator(itertools.cycle([1, 1, 0, 1, 0, 0, 0]))
    for _ in range(12):
        assert await bench.read_words(Register.MARGIN) == [9000]
    assert await bench.receive_predictions(40) == expected
    await bench.check_state()
    assert not dut.bad_sample.value


@cocotb.test(**TIMEOUT)
async def bad_packets_get_a_prediction_but_are_not_learned(dut):
    bench = await Bench(dut).start()
    words, _ = bench.create_sample()
    packets = [(words + words[:1], 1), (words * 3, 1), (words, 3 << 1 | 1)]
    packets += [(words[:length], 1) for length in range(1, len(words))]
    for data, tuser in packets:
        dut.rst.value = 1
        await ClockCycles(dut.clk, 2)
        dut.rst.value = 0
        await ClockCycles(dut.clk, 2)
        assert not dut.bad_sample.value
        bench.source.send_nowait(AxiStreamFrame(data, tuser=tuser))
        expected = bench.send_samples(2)
        assert (await bench.receive_predictions(3))[1:] == expected
        assert dut.bad_sample.value
    await bench.check_state()


@cocotb.test(**TIMEOUT)
async def a_restore_completes_despite_resets_and_an_aborted_access_is_not_acknowledged(dut):
    bench = await Bench(dut).start()
    bench.send_samples(5)
    dut.restore.value = 0
    await bench.receive_predictions(5)
    dut.restore.value, bench.golden.state = 1, deepcopy(bench.model.state)
    for reset_interval in range(2, 50):
        await ClockCycles(dut.clk, reset_interval)
        dut.rst.value = 1
        await RisingEdge(dut.clk)
        dut.rst.value = 0
    await bench.wait_until_idle()
    dut.wb_cyc_i.value = dut.wb_stb_i.value = 1
    dut.wb_adr_i.value, dut.wb_we_i.value = Register.IDENTITY, 0
    await ClockCycles(dut.clk, 5)
    dut.wb_cyc_i.value = dut.wb_stb_i.value = 0
    await RisingEdge(dut.clk)
    await bench.check_state()
