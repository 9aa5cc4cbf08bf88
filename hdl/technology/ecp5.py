"""The Lattice ECP5 family."""

from amaranth import Instance, Module, Signal, Value
from amaranth.lib import io
from amaranth.vendor import LatticePlatform

from pdelta.hdl.technology.family import BlockRamMode, Family
from pdelta.hdl.technology.pll import PllLimits, PllSetting


class Ecp5(Family):
    name = "ecp5"
    platform_class = LatticePlatform
    has_lut_ram = True
    block_ram_modes = (
        BlockRamMode(36, 512, 9),
        BlockRamMode(18, 1024, 9),
        BlockRamMode(9, 2048, 9),
        BlockRamMode(4, 4096, 4),
        BlockRamMode(2, 8192, 2),
        BlockRamMode(1, 16384, 1),
    )
    pll_limits = PllLimits(
        input_dividers=range(1, 41),
        output_dividers=range(2, 65),
        detector_mhz=(10, 400),
        vco_mhz=(400, 800),
        min_output_mhz=16,
    )

    def add_pll(
        self,
        m: Module,
        setting: PllSetting,
        port: io.SingleEndedPort,
        clock: Signal,
        *,
        is_pll_pad: bool,
    ) -> Value:
        """CLKOP only closes the feedback loop, so CLKOS can divide the VCO by any integer."""
        m.submodules.oscillator = buffer = io.Buffer("i", port)
        feedback, locked = Signal(), Signal()
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_FREQUENCY_PIN_CLKI=f"{setting.input_mhz:g}",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=setting.input_divider,
            p_FEEDBK_PATH="CLKOP",
            p_CLKFB_DIV=1,
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOP_DIV=setting.feedback_divider,
            p_CLKOP_CPHASE=setting.feedback_divider - 1,
            p_CLKOS_ENABLE="ENABLED",
            p_CLKOS_DIV=setting.output_divider,
            p_CLKOS_CPHASE=setting.output_divider - 1,
            i_CLKI=buffer.i,
            i_CLKFB=feedback,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=feedback,
            o_CLKOS=clock,
            o_LOCK=locked,
        )
        return locked
