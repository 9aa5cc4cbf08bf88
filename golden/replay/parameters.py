"""The layout of a replay buffer, and the constants that the golden model and the RTL share.

A sample's group is its class or, in regression, a range of the target. The buffer is one array of
rows: a ring of `depth` recent samples, then `group_rows` rows of class memory for each group.
"""

from dataclasses import dataclass

from pdelta.golden.base.integers import ceil_log2

MAX_REPLAY = 255
DEPTH_RANGE = (4, 4096)
MAX_GROUP_ROWS = 64

PRESENCE_PERIOD = 64
"""A group is absent if it was stored in neither this period of stored samples nor the last."""
MEMORISED_RUN = 8
"""Only this many samples at the start of a run of one group enter the class memory."""
BALANCED_RUN = 128
"""After this many samples of one group in a row, the draws cycle through all class memories."""
LEARNED_RUN = 256
"""After this many samples of one group in a row, only one in `RUN_PERIOD` is learned."""
RUN_PERIOD = 1024
MAX_REPEATS = 3
"""From this many repetitions of the newest stored inputs on, the sensor counts as stuck."""

# The fields of the generator's key in one draw. The lowest bits are the age.
KEY_ROW_OFFSET = 16
"""The row within a group's class memory, for reading and for writing."""
KEY_GROUP_BIT = 22
"""Whether the draw goes to the next group's class memory, provided that the group is absent."""
KEY_WIDTH_OFFSET = 28
"""An index into `ReplayLayout.age_masks`."""
KEY_WIDTH_BITS = 4


@dataclass(frozen=True)
class ReplayLayout:
    """The group of a target code is `target + group_offset >> group_shift`."""

    depth: int
    group_rows: int
    group_count: int
    group_offset: int
    group_shift: int

    @property
    def row_count(self) -> int:
        return self.depth + self.group_count * self.group_rows

    @property
    def position_period(self) -> int:
        """The modulus of the count of stored samples, whose low bits are the head of the ring."""
        return max(self.depth, PRESENCE_PERIOD)

    @property
    def age_masks(self) -> tuple[int, ...]:
        """Masks of evenly spread widths, which make the ages of the draws log-uniform."""
        width_count = ceil_log2(self.depth) + 1
        return tuple(
            (1 << (index * width_count >> KEY_WIDTH_BITS)) - 1
            for index in range(1 << KEY_WIDTH_BITS)
        )
