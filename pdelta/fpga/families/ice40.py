"""The Lattice iCE40 family."""

from pathlib import Path

from pdelta.constraints import Board
from pdelta.fpga.families.base import Backend, SynthesisScript
from pdelta.fpga.sdf import TimingGraph
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.technology.family import BlockRamMode
from pdelta.hdl.technology.registry import get_family

SPRAM_MODE = BlockRamMode(16, 16_384, 4)
SPRAM_COST = 2048
"""As `Backend.block_ram_cost`."""
DSP_OUTPUT_CORRECTION_NS = 2.01 - 0.1
"""From a DSP block's clock to its output: icestorm's timings_up5k.txt, less nextpnr's figure."""
_SDF_NAME = "delays.sdf"
_IO_ATTRIBUTES = {"IO_STANDARD": "SB_LVCMOS"}
_PULL_UP_ATTRIBUTES = {"PULLUP": 1}
_LUT_WEIGHTS = {
    "perceptron": {
        "fixed": 212.73,
        "link_bits": 9.32,
        "counter_bits": 7.56,
        "weight_bits": 3.66,
        "sweep_mux_bits": 0.87,
        "delta_mux_bits": 0.47,
        "lut_product_bits": 2.27,
        "cores": 134.58,
        "renormaliser_bits": 11.27,
        "vote_bits": 2.08,
        "address_bits": 38.33,
        "pipeline_bits": 1.39,
        "flip_flop_bits": 1.86,
        "bus_bits": 2.83,
    },
    "local": {
        "fixed": 513.22,
        "link_bits": 8.51,
        "counter_bits": 7.6,
        "flip_flop_bits": 1.88,
        "layers": 134.04,
        "weight_bits": 4.86,
        "dot_bits": 0.96,
        "unit_bits": 2.99,
        "error_bits": 1.14,
        "desired_bits": 5.95,
        "beat_bits": 11.58,
        "input_bits": 9.3,
        "address_bits": 14.69,
        "lut_product_bits": 2.3,
        "queue_bits": 1.86,
    },
}
_SAMPLE_MEMORY_LUT_WEIGHTS = {
    "fixed": 330,
    "address_bits": 40,
    "row_bits": 2,
    "block_rams": 7,
    "self_test": 70,
}
_REPLAY_LUT_WEIGHTS = {
    "fixed": 70,
    "address_bits": 25,
    "word_bits": 10.6,
    "groups": 11.4,
    "bank_mux_bits": 1.1,
}


class Ice40Backend(Backend):
    family = get_family("ice40")

    io_attributes = _IO_ATTRIBUTES
    pull_up_attributes = _PULL_UP_ATTRIBUTES
    routing_options = ("--sdf", _SDF_NAME)
    cell_types = ("ICESTORM_LC", "ICESTORM_DSP", "ICESTORM_RAM", "ICESTORM_SPRAM")
    tools = ("yosys", "nextpnr-ice40", "icepack")
    bitstream_suffix = ".bin"
    intermediate_suffixes = (".asc",)

    lut_weights = _LUT_WEIGHTS
    sample_memory_lut_weights = _SAMPLE_MEMORY_LUT_WEIGHTS
    replay_lut_weights = _REPLAY_LUT_WEIGHTS
    luts_per_flip_flop = 1
    block_ram_cost = 64

    routable_fraction = 0.85
    has_long_routes = False

    def create_synthesis_script(self, top: str, device: str) -> SynthesisScript:
        synthesise = f"synth_ice40 {self.synthesis_options} -top {top}"
        commands = [
            f"{synthesise} -run :map_ram",
            # Short carry chains cost more cells than plain LUTs.
            "techmap t:$alu r:Y_WIDTH<=6 %i",
            # An SPRAM has no initial contents, and Amaranth gives every memory some.
            "setparam -set INIT 1'bx t:$mem_v2 a:ram_style=huge %i",
            "memory_libmap -lib +/ice40/brams.txt -lib +/ice40/spram.txt -no-auto-huge",
            # Defining the unused bits of block RAMs makes `Ice40.pad_memory` unnecessary.
            "setundef -zero -params t:$__ICE40_RAM4K_",
            f"{synthesise} -run map_ram:map_ffs",
            # Eight cells share an enable and a reset, so rare ones make a full chip unplaceable.
            "dfflegalize -cell $_DFF_?_ 01 -cell $_DFFE_??_ 01 -cell $_SDFFCE_????_ 01 "
            "-cell $_SDFF_???_ 01 -cell $_SDFFE_????_ 01 -mince 5 -minsrst 5",
        ]
        if not device.startswith("iCE40HX"):
            # ABC saves area up to the longest path's delay. Its default wire delay, 250 ps, is far
            # below an UltraPlus's, so it would relax chains of LUTs until they miss the clock.
            commands.append("scratchpad -set synth_ice40.abc9.W 900")
        return SynthesisScript("; ".join(commands), f"{self.synthesis_options} -run map_ffs:")

    def read_fmax_mhz(self, directory: Path) -> float:
        """Time the paths that leave a DSP block again, with the block's true output delay."""
        fmax_mhz = super().read_fmax_mhz(directory)
        graph = TimingGraph((directory / _SDF_NAME).read_text(encoding="utf-8"))
        if period_ns := graph.find_min_period_ns("ICESTORM_DSP"):
            return min(fmax_mhz, 1000 / (period_ns + DSP_OUTPUT_CORRECTION_NS))
        return fmax_mhz

    def estimate_clock_mhz(self, board: Board, plan: LearnerPlan, luts: int) -> float:
        """The UltraPlus devices, the only ones with DSP blocks, are slower than the HX devices."""
        return 42 if board.chip.capacity.dsps else 80
