"""The serial link: UART, framing, protocol, and the top level of a board design."""
