"""The Lattice ECP5 family."""

from pdelta.constraints import Board
from pdelta.fpga.families.base import Backend
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.perceptron.plan import Plan
from pdelta.hdl.technology.registry import get_family

_IO_ATTRIBUTES = {"IO_TYPE": "LVCMOS33"}
_PULL_UP_ATTRIBUTES = {"PULLMODE": "UP"}
_STATIC_PLACER_MIN_LUTS = 10_000
_LUT_WEIGHTS = {
    "perceptron": {
        "fixed": 373.29,
        "link_bits": 1.15,
        "counter_bits": 11.38,
        "lanes": 30.56,
        "weight_bits": 1.62,
        "sweep_mux_bits": 1.23,
        "delta_mux_bits": 0.13,
        "tree_bits": 1.79,
        "lut_product_bits": 2.37,
        "step_scaling_bits": 0.24,
        "dot_bits": 1.52,
        "renormaliser_bits": 7.88,
        "vote_bits": 0.72,
        "address_bits": 19.28,
        "pipeline_bits": 0.01,
        "lut_rams": 5.47,
        "bank_mux_bits": 1.19,
        "bus_bits": 5.06,
    },
    "local": {
        "fixed": 540.42,
        "link_bits": 0.99,
        "counter_bits": 9.74,
        "lut_rams": 5.46,
        "bank_mux_bits": 1.01,
        "layers": 98.88,
        "weight_bits": 4.4,
        "dot_bits": 0.82,
        "unit_bits": 2.55,
        "error_bits": 0.91,
        "desired_bits": 3.89,
        "beat_bits": 15.1,
        "input_bits": 3.83,
        "address_bits": 10.42,
        "lut_product_bits": 2.23,
        "queue_bits": 0.67,
    },
}
_SAMPLE_MEMORY_LUT_WEIGHTS = {
    "fixed": 300,
    "address_bits": 35,
    "row_bits": 2,
    "block_rams": 7,
    "self_test": 40,
}
_REPLAY_LUT_WEIGHTS = {
    "fixed": 162,
    "address_bits": 21.4,
    "word_bits": 7.9,
    "groups": 8,
    "bank_mux_bits": 1,
}


class Ecp5Backend(Backend):
    family = get_family("ecp5")

    io_attributes = _IO_ATTRIBUTES
    pull_up_attributes = _PULL_UP_ATTRIBUTES
    synthesis_options = "-nowidelut"
    cell_types = ("TRELLIS_COMB", "MULT18X18D", "DP16KD")
    tools = ("yosys", "nextpnr-ecp5", "ecppack")
    bitstream_suffix = ".bit"
    intermediate_suffixes = (".config", ".svf")

    lut_weights = _LUT_WEIGHTS
    sample_memory_lut_weights = _SAMPLE_MEMORY_LUT_WEIGHTS
    replay_lut_weights = _REPLAY_LUT_WEIGHTS
    luts_per_flip_flop = 0
    block_ram_cost = 128

    routable_fraction = 0.7
    has_long_routes = True

    def select_placer(self, luts: int, *, is_congested: bool) -> str:
        """In a large design, the electrostatic placer gives shorter wires, which route faster.

        It iterates until few cells overlap, so it does not suit a congested chip.
        """
        return "static" if luts > _STATIC_PLACER_MIN_LUTS and not is_congested else "heap"

    def estimate_clock_mhz(self, board: Board, plan: LearnerPlan, luts: int) -> float:
        size_limit_mhz = 120 if luts < 10_000 else 100 if luts < 20_000 else 90
        speed_grade_factor = 1 + (int(board.speed) - 6) / 10
        return min(size_limit_mhz, _estimate_datapath_limit_mhz(plan)) * speed_grade_factor


def _estimate_datapath_limit_mhz(plan: LearnerPlan) -> float:
    """Return the clock that the structure of `plan` allows at speed grade 6, at any size."""
    if not isinstance(plan, Plan):
        return 100
    lanes = plan.folding.lanes
    return min(
        120 if lanes <= 20 else 90 if lanes <= 32 else 60, 120 if plan.slot_count == 1 else 110
    )
