"""The baud rates of the boards' USB serial bridges, as Linux's ftdi_sio driver sets them."""

from dataclasses import dataclass

_DIVISOR_STEPS = 8
"""A divisor is a multiple of 1/8, except that the only ones below 2 are 1 and 1.5."""
_MAX_DIVISOR = 1 << 14
_LOW_SPEED_BAUD = 3_000_000
"""The base rate of every bridge for rates that its own would need too large a divisor for."""


@dataclass(frozen=True)
class Bridge:
    """An FTDI chip, which divides `max_baud`."""

    max_baud: int

    def find_baud(self, requested_baud: int) -> float | None:
        """Return the rate that a request results in, or None if it has no valid divisor."""
        for base_baud in (self.max_baud, _LOW_SPEED_BAUD):
            divisor = round(_DIVISOR_STEPS * base_baud / requested_baud) / _DIVISOR_STEPS
            if divisor < _MAX_DIVISOR:
                is_valid = requested_baud <= base_baud and (divisor >= 2 or divisor in (1, 1.5))
                return base_baud / divisor if is_valid else None
        return None


BRIDGES = dict.fromkeys(("FT231X", "FT232R"), Bridge(3_000_000)) | dict.fromkeys(
    ("FT232H", "FT2232H", "FT4232H"), Bridge(12_000_000)
)
