"""The address space of a learner's bus: registers from address 0, then regions of memory."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import TYPE_CHECKING

from amaranth.lib import data
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.identity import compute_design_checksum
from pdelta.hdl.base.replay_map import ReplayMap
from pdelta.hdl.lib.register_memory import SLICE_BITS, MemorySpec

if TYPE_CHECKING:
    from pdelta.hdl.base.plan import LearnerPlan

BUS_BITS = SLICE_BITS
ADDRESS_FIELDS = ("part", "core", "row", "index")
"""The fields of an address, from the least significant. The region is above them."""

type MemoryImage = Mapping[int, NDArray]
"""The contents of each region, as [copy, word, field]."""


class Register(IntEnum):
    """The allocated register addresses. Each learner's `BusMap` declares those that it has."""

    IDENTITY = 0
    FOLDING = 1
    FLUSH = 2
    MARGIN = 3
    TOLERANCE = 4
    HALVINGS = 5
    FLOOR_HALVINGS = 6
    SAMPLES = 7
    ERRORS = 8
    SATURATIONS = 9
    STAGE = 10
    SWEEP = 11
    OLDEST = 12
    REPLAY = 13


REGISTER_INDEX_BITS = ceil_log2(len(Register))


class RegisterKind(Enum):
    """Determines a register's logic and ports in the `RegisterFile`."""

    CONSTANT = auto()
    STATUS = auto()
    """Read-only; it shows a signal of the learner."""
    COMMAND = auto()
    """Write-only; a write causes a strobe."""
    SETTING = auto()
    """Only the bus changes it."""
    STATE = auto()
    """The bus and the learner both change it."""
    COUNTER = auto()
    """It counts an event of the learner, and saturates. The bus can write it."""


@dataclass(frozen=True)
class RegisterSpec:
    kind: RegisterKind
    bits: int
    description: str
    state_field: str | None = None
    """The field of the state that the register holds unchanged, if any."""

    @property
    def access(self) -> str:
        """The access of the bus: "r", "w" or "rw"."""
        if self.kind in (RegisterKind.CONSTANT, RegisterKind.STATUS):
            return "r"
        return "w" if self.kind is RegisterKind.COMMAND else "rw"


class BusMap(ABC):
    """A learner's registers and memories, their addresses, and their contents in a given state.

    Addresses count words. Region 0 holds the registers, and an undeclared register reads 0.
    `scalar_limits` gives the maximum of each scalar of the state.
    """

    row_bits = 0
    """The width of a row index in the ring buffer that the pending regions form."""

    def __init__(self, plan: LearnerPlan, scalar_limits: Mapping[str, int]) -> None:
        self.plan = plan
        self._scalar_bits = {name: limit.bit_length() for name, limit in scalar_limits.items()}

    @classmethod
    def compute_identity(cls, parameters: LearnerParameters) -> int:
        """Return the value of the IDENTITY register, which does not depend on the folding."""
        return compute_design_checksum(parameters)

    @abstractmethod
    def _declare_learner_registers(self) -> dict[Register, RegisterSpec]:
        """Return the registers that are specific to this kind of learner."""

    @abstractmethod
    def _encode_learner_registers(self, state: LearnerState) -> dict[Register, int]:
        """Return the values of those among them that have no `state_field`."""

    @property
    @abstractmethod
    def memories(self) -> Mapping[int, MemorySpec]:
        """The memory of each region, from region 1."""

    @abstractmethod
    def get_region_name(self, region: int) -> str: ...

    @abstractmethod
    def is_weight_region(self, region: int) -> bool:
        """Whether each field is one bus word. Other regions divide their words into slices."""

    def is_pending_region(self, region: int) -> bool:
        """Whether the region has 2^`row_bits` words per index, rather than one."""
        return False

    @abstractmethod
    def get_weight_addresses(self) -> list[int]:
        """Return the address of each weight, in the order of the state's flattened weights."""

    @abstractmethod
    def to_memory_image(self, state: LearnerState, oldest_row: int = 0) -> MemoryImage:
        """Return the memories' contents in `state`, if the OLDEST register reads `oldest_row`.

        The same image provides the power-up values and lets a host restore a checkpoint.
        """

    @abstractmethod
    def from_memory_image(
        self, values: Mapping[str, int | NDArray], image: MemoryImage, words: Mapping[int, int]
    ) -> LearnerState:
        """Return the state that has this `image`, and the register values in `words`.

        `values` holds the weights, and the scalars from `decode_registers`.
        """

    def _declare_scalar(self, kind: RegisterKind, field: str, description: str) -> RegisterSpec:
        return RegisterSpec(kind, self._scalar_bits[field], description, field)

    @cached_property
    def registers(self) -> dict[Register, RegisterSpec]:
        """The learner's registers, in the order of their addresses."""
        parameters, declare = self.plan.parameters, self._declare_scalar
        common = {
            Register.IDENTITY: RegisterSpec(
                RegisterKind.CONSTANT, BUS_BITS, "Checksum of the parameters that the design fixes."
            ),
            Register.FLUSH: RegisterSpec(
                RegisterKind.COMMAND, 0, "Any write applies all pending updates."
            ),
            Register.TOLERANCE: declare(
                RegisterKind.SETTING, "tolerance", f"The tolerance, times {parameters.full_target}."
            ),
            Register.HALVINGS: declare(
                RegisterKind.STATE,
                "halvings",
                f"The learning rate is {parameters.learning_rate} / 2^HALVINGS.",
            ),
            Register.FLOOR_HALVINGS: declare(
                RegisterKind.SETTING,
                "floor_halvings",
                "The schedule increments HALVINGS up to this value.",
            ),
            Register.SAMPLES: declare(RegisterKind.COUNTER, "samples", "Training samples seen."),
            Register.ERRORS: declare(
                RegisterKind.COUNTER, "errors", "Training samples predicted wrongly."
            ),
            Register.SATURATIONS: declare(
                RegisterKind.COUNTER, "saturations", "Updates in which a weight saturated."
            ),
            Register.STAGE: RegisterSpec(
                RegisterKind.STATE,
                self._scalar_bits["stage_position"] + 1,
                "Training samples until the next halving, minus two; signed.",
            ),
        }
        if self.replay_map:
            common[Register.REPLAY] = declare(
                RegisterKind.SETTING,
                "replay",
                "Stored samples learned after each labelled one; 0 bypasses the replay buffer.",
            )
        return dict(sorted((common | self._declare_learner_registers()).items()))

    @cached_property
    def replay_map(self) -> ReplayMap | None:
        """The replay buffer, if there is one. It takes the region after those of `memories`."""
        parameters = self.plan.parameters
        if (layout := parameters.replay_layout) is None:
            return None
        return ReplayMap(
            parameters,
            layout,
            self.plan.features_per_beat,
            self._scalar_bits,
            self.get_replay_address,
        )

    @property
    def replay_region(self) -> int:
        return len(self.memories) + 1

    def get_replay_address(self) -> int:
        """Return the first address of the replay buffer."""
        return self.replay_region << self.layout["region"].offset

    @cached_property
    def state_fields(self) -> dict[Register, str]:
        """The registers that hold a field of the state unchanged, with that field's name."""
        specs = self.registers.items()
        return {register: spec.state_field for register, spec in specs if spec.state_field}

    def encode_registers(self, state: LearnerState) -> dict[Register, int]:
        """Return the value in `state` of each register but the commands and status registers."""
        return {
            Register.IDENTITY: self.compute_identity(self.plan.parameters),
            Register.STAGE: self.convert_stage(state.stage_position),
            **{register: getattr(state, name) for register, name in self.state_fields.items()},
            **self._encode_learner_registers(state),
        }

    def decode_registers(self, words: Mapping[int, int]) -> dict[str, int | NDArray]:
        """Return `stage_position` and the `state_fields`, from the register values in `words`."""
        return {
            **{name: words[register] for register, name in self.state_fields.items()},
            "stage_position": self.convert_stage(words[Register.STAGE]),
        }

    def convert_stage(self, count: int) -> int:
        """Convert `stage_position` to the STAGE register. The function is its own inverse."""
        modulus = 1 << self.registers[Register.STAGE].bits
        return (self.plan.parameters.stage_samples - 2 - count) % modulus

    @cached_property
    def extents(self) -> dict[int, tuple[int, ...]]:
        """For each region, the number of values that each of the `ADDRESS_FIELDS` takes."""
        extents: dict[int, tuple[int, ...]] = {}
        for region, spec in self.memories.items():
            part_count = len(spec.fields if self.is_weight_region(region) else spec.slice_widths)
            row_count, index_count = 1, spec.depth
            if self.is_pending_region(region):
                row_count = self.plan.parameters.max_delay
                index_count >>= self.row_bits
            extents[region] = (part_count, spec.copies, row_count, index_count)
        return extents

    @cached_property
    def write_bits(self) -> int:
        """The number of low bits of a written word that any register or memory stores."""
        if self.replay_map:
            return BUS_BITS
        widths = [spec.bits for spec in self.registers.values() if "w" in spec.access]
        widths += [
            spec.slice_widths[0]
            for region, spec in self.memories.items()
            if not self.is_weight_region(region)
        ]
        return max(self.plan.parameters.weight_bits, *widths)

    @cached_property
    def layout(self) -> data.StructLayout:
        """The layout of an address. `part` is a lane of weights, or a slice of any other word."""
        max_extents = map(max, zip(*self.extents.values(), strict=True))
        widths = dict(zip(ADDRESS_FIELDS, map(ceil_log2, max_extents), strict=True))
        replay_bits = self.replay_map.address_layout.size if self.replay_map else 0
        widths["index"] += max(0, max(REGISTER_INDEX_BITS, replay_bits) - sum(widths.values()))
        region_count = self.replay_region + bool(self.replay_map)
        return data.StructLayout({**widths, "region": ceil_log2(region_count)})

    @cached_property
    def _field_offsets(self) -> list[int]:
        return [field.offset for _, field in self.layout]

    def get_address[T: (int, NDArray)](self, region: int, core: T, word: T, part: T) -> T:
        """Return the bus address of one part of a word, or the addresses for arrays of indices."""
        _, core_offset, row_offset, index_offset, region_offset = self._field_offsets
        row_count = 1 << self.row_bits if self.is_pending_region(region) else 1
        word_address = (word % row_count << row_offset) + (word // row_count << index_offset)
        return part + (core << core_offset) + word_address + (int(region) << region_offset)
