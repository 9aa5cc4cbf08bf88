"""The host side of a board: programming it, and the serial link to it (docs/serial.md)."""
