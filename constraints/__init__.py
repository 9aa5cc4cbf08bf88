"""Board descriptions: device, clock, pins and programmer."""

from pdelta.constraints.boards import Board, list_board_names, load_board
from pdelta.constraints.devices import Device, Resources

__all__ = ["Board", "Device", "Resources", "list_board_names", "load_board"]
