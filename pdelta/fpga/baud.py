"""The UART's divisor, for a baud rate that both the FPGA and the board's USB bridge can make."""

from pdelta.constraints import Board
from pdelta.constraints.bridges import BRIDGES
from pdelta.support.messages import Message, Option

_MAX_ERROR = 0.02
_DIVISORS = range(4, 1 << 19)
_COMMON_BAUDS = (
    *(9_600, 19_200, 57_600, 115_200, 230_400, 460_800, 500_000),
    *(round(millions * 1e6) for millions in (1, 1.5, 2, 3, 4, 6, 8, 12)),
)


def compute_baud_divisor(board: Board, clock_mhz: float, baud: int) -> int:
    """Return the clocks per UART bit, or raise ValueError with the nearest common rate."""
    if divisor := _find_divisor(board, clock_mhz, baud):
        return divisor
    source = f"a clock of {clock_mhz:g} MHz"
    if baud > 0 and _find_line_baud(board, baud) is None:
        source = f"the USB bridge of {board.name}, an {board.bridge},"
    message = f"{source} cannot make {baud:,} baud within {_MAX_ERROR:.0%}"
    valid_bauds = [rate for rate in _COMMON_BAUDS if _find_divisor(board, clock_mhz, rate)]
    nearest_baud = min(valid_bauds, key=lambda rate: abs(rate - baud))
    raise ValueError(Message(t"{message}: use {Option('baud', nearest_baud)}"))


def _find_line_baud(board: Board, baud: int) -> float | None:
    """Return the rate on the line when the host requests `baud`, if that is close enough."""
    line_baud = BRIDGES[board.bridge].find_baud(baud) if board.bridge else baud
    return line_baud if line_baud and abs(line_baud / baud - 1) <= _MAX_ERROR else None


def _find_divisor(board: Board, clock_mhz: float, baud: int) -> int | None:
    if baud <= 0 or (line_baud := _find_line_baud(board, baud)) is None:
        return None
    exact_divisor = clock_mhz * 1e6 / line_baud
    divisor = round(exact_divisor)
    is_valid = divisor in _DIVISORS and abs(divisor / exact_divisor - 1) <= _MAX_ERROR
    return divisor if is_valid else None
