"""The registry of golden front ends. A new front end adds one case."""

from pdelta.golden.frontend.base import GoldenFrontEnd
from pdelta.golden.frontend.delay_line import GoldenDelayLine
from pdelta.golden.frontend.identity import GoldenIdentity
from pdelta.golden.frontend.parameters import FrontEnd, Taps


def create_golden_front_end(front_end: FrontEnd) -> GoldenFrontEnd:
    """Return the golden model of `front_end`, with an empty history."""
    match front_end:
        case Taps():
            return GoldenDelayLine(front_end)
        case _ if type(front_end) is FrontEnd:
            return GoldenIdentity()
    raise TypeError(f"no golden front end is registered for {type(front_end).__name__}")
