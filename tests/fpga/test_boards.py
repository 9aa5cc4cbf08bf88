"""Board files, their platforms, and the PLL settings."""

import re

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator

from pdelta.constraints import list_board_names, load_board
from pdelta.constraints.devices import DEVICES
from pdelta.fpga.baud import compute_baud_divisor
from pdelta.fpga.families import BACKENDS
from pdelta.fpga.platforms import create_platform
from pdelta.fpga.top import BoardTop, build_start_timer
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl import Folding
from pdelta.hdl.serial.learner import SerialLearner
from pdelta.hdl.technology.registry import FAMILIES, get_family

PASS_AND_FAIL_PINS = {
    "ecpix5": ["R21", "T23"],
    "ice40": ["C3", "B3"],  # All LEDs of the HX8K breakout board are red.
    "icebreaker": ["37", "11"],
    "icestick": ["95", "99"],
    "orangecrab": ["M3", "K4"],
    "ulx3s": ["C1", "B2"],
    "upduino": ["39", "41"],
}
CUSTOM_BOARD = """\
device = "LFE5U-25F"
package = "BG256"
clock_pin = "P6"
clock_mhz = 25
rx = "R7"
tx = "T6"
leds = "P11"
"""


def generate_sources(board):
    parameters = Parameters(features=1, cores=1)
    state = State.start(parameters, np.ones((1, 2)))
    design = SerialLearner(parameters, state, Folding(), clocks_per_bit=40)
    pll = get_family(board.chip.family).find_pll_setting(board.clock_mhz, 40)
    return create_platform(board).prepare(BoardTop(board, pll, design), emit_src=False).files


def generate_pin_constraints(board):
    files = generate_sources(board)
    return files.get("top.pcf") or files["top.lpf"]


@pytest.mark.parametrize("name", list_board_names())
def test_each_board_has_its_uart_a_green_pass_led_and_a_red_fail_led(name):
    files = generate_sources(load_board(name))
    constraints, netlist = files.get("top.pcf") or files["top.lpf"], files["top.il"]
    pins = re.findall(r'^(?:set_io|LOCATE COMP) "?(\w+)"? (?:SITE ")?(\w+)', constraints, re.M)
    assert sum(port.startswith("uart_0__") for port, _ in pins) == 2
    series = name.split("-")[0]
    assert [pin for port, pin in pins if "led" in port][:2] == PASS_AND_FAIL_PINS[series]
    assert [pin for port, pin in pins if "high" in port] == (["L2"] if series == "ulx3s" else [])
    assert ("SB_RGBA_DRV" in netlist) == (name == "upduino")
    timer_widths = re.findall(r"wire width (\d+) .*start_timer$", netlist, re.M)
    # At 40 MHz, 15 µs are 600 clocks, and bit 10 of the timer rises after 1,024.
    assert set(timer_widths) == ({"11"} if "top.pcf" in files else set())


def test_the_start_timer_waits_again_after_the_pll_loses_its_lock():
    m, is_locked = Module(), Signal()
    is_running = build_start_timer(m, is_locked, 20)

    async def run_testbench(context):
        for _ in range(2):
            await context.tick().repeat(40)
            assert not context.get(is_running)
            context.set(is_locked, 1)
            history = [(await context.tick().sample(is_running))[-1] for _ in range(100)]
            assert history == sorted(history) and 20 <= history.index(1) <= 40
            context.set(is_locked, 0)

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run_testbench)
    simulator.run()


def test_an_led_on_an_rgb_pin_of_a_users_board_has_a_current_limit(tmp_path):
    (tmp_path / "b.toml").write_text(
        'platform = "icebreaker.ICEBreakerPlatform"\nleds = "40 11"\nleds_active_low = true\n'
    )
    netlist = generate_sources(load_board(tmp_path / "b.toml"))["top.il"]
    assert re.findall(r'RGB(\d)_CURRENT "(\w+)"', netlist) == [("1", "0b000001")]


@pytest.mark.parametrize(
    ("name", "clock_mhz", "baud", "expected"),
    [
        ("ulx3s-85f", 120, 3_000_000, 40),
        ("ulx3s-85f", 120, 2_000_000, 60),
        ("ulx3s-85f", 120, 921_600, 130),
        ("icebreaker", 42, 6_000_000, 7),
        ("icebreaker", 42, 300, 140_000),
        ("orangecrab-25f", 120, 2_500_000, 48),
        ("ulx3s-85f", 120, 4_000_000, "an FT231X, cannot make 4,000,000 baud.*baud=3000000"),
        ("ulx3s-85f", 120, 2_500_000, "an FT231X, cannot make 2,500,000 baud.*baud=2000000"),
        ("ulx3s-85f", 120, 2_400_000, "an FT231X, cannot make"),
        ("ulx3s-85f", 120, 1_250_000, 95),
        ("ulx3s-85f", 20, 100, "an FT231X, cannot make"),
        ("icebreaker", 42, 7_000_000, "an FT2232H, cannot make.*baud=6000000"),
        ("icebreaker", 42, 4_000_000, "a clock of 42 MHz cannot make.*baud=3000000"),
        ("icebreaker", 42, 0, "cannot make 0 baud"),
    ],
)
def test_a_baud_rate_must_suit_the_bridge_and_the_clock(name, clock_mhz, baud, expected):
    if isinstance(expected, int):
        assert compute_baud_divisor(load_board(name), clock_mhz, baud) == expected
    else:
        with pytest.raises(ValueError, match=expected):
            compute_baud_divisor(load_board(name), clock_mhz, baud)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_users_board_is_one_file(tmp_path, encoding):
    (tmp_path / "mine.toml").write_text(CUSTOM_BOARD, encoding=encoding, newline="\r\n")
    board = load_board(tmp_path / "mine.toml")
    assert (board.name, board.chip.capacity.dsps) == ("mine", 28)
    assert '"uart_0__rx__io" SITE "R7"' in generate_pin_constraints(board)


def test_a_users_board_can_override_the_pins_of_a_known_platform(tmp_path):
    (tmp_path / "b.toml").write_text('platform = "icestick.ICEStickPlatform"\nrx = 78\ntx = 79\n')
    assert "set_io uart_0__rx__io 78\n" in generate_pin_constraints(load_board(tmp_path / "b.toml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CUSTOM_BOARD.replace('tx = "T6"', ""), "needs tx"),
        (CUSTOM_BOARD.replace("25F", "99F"), "device must be one of"),
        (CUSTOM_BOARD.replace("BG256", "QFP1"), "package must be one of"),
        (CUSTOM_BOARD.replace("T6", "R7"), "pin R7 is assigned twice"),
        (CUSTOM_BOARD + "colour = 1", "the key 'colour' is unknown; the keys are title, "),
        (CUSTOM_BOARD + 'bridge = "CH340"', "bridge must be one of FT231X"),
        (CUSTOM_BOARD + 'name = "x"', "the key 'name' is unknown"),
        (CUSTOM_BOARD + "pll_pad = 1", "pll_pad must be a valid boolean, not 1"),
        (CUSTOM_BOARD.replace("= 25", '= "fast"'), "clock_mhz must be a valid number, not 'fast'"),
        ('platform = "nothing.Here"', "amaranth-boards has no platform"),
        ("device =", "Invalid value"),
    ],
)
def test_an_invalid_board_file_is_rejected_with_the_cause(tmp_path, text, message):
    (tmp_path / "b.toml").write_text(text)
    with pytest.raises(ValueError, match=f"b.toml: .*{message}"):
        load_board(tmp_path / "b.toml")


def test_the_error_for_an_unknown_board_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"no board or file 'ulx3s'.*ulx3s-85f"):
        load_board("ulx3s")


def test_the_ice40_pll_has_the_dividers_that_icepll_gives():
    setting = get_family("ice40").find_pll_setting(12, 48)
    dividers = (setting.input_divider, setting.feedback_divider, setting.output_divider)
    assert (dividers, setting.mhz) == ((1, 64, 16), 48)


@pytest.mark.parametrize(
    ("family", "input_mhz", "vco_range"),
    [("ice40", 12, (533, 1066)), *(("ecp5", mhz, (400, 800)) for mhz in (25, 48, 100))],
)
def test_the_pll_stays_within_its_limits_and_just_below_the_request(family, input_mhz, vco_range):
    for requested_mhz in np.linspace(20, 133, 60):
        setting = get_family(family).find_pll_setting(input_mhz, requested_mhz)
        assert 0.97 * requested_mhz < setting.mhz <= requested_mhz + 1e-4
        assert setting.detector_mhz >= 10
        assert vco_range[0] <= setting.vco_mhz <= vco_range[1]


def test_a_clock_that_the_pll_cannot_make_is_rejected():
    with pytest.raises(ValueError, match="cannot make 5 MHz"):
        get_family("ice40").find_pll_setting(12, 5)


def test_every_device_has_a_family_and_every_family_a_backend():
    assert {get_family(device.family) for device in DEVICES.values()} == set(FAMILIES)
    assert set(BACKENDS) == set(FAMILIES)
    with pytest.raises(ValueError, match="family must be one of ice40, ecp5, not 'gowin'"):
        get_family("gowin")
