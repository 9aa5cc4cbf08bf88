"""Integer helpers for word widths and sizes."""


def ceil_log2(count: int) -> int:
    """Return ⌈log₂ count⌉, the width of an index into `count` items."""
    return (count - 1).bit_length()


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
