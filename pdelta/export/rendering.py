"""Renders the templates. User-supplied names are always escaped, and never reach the Verilog."""

import string
from collections.abc import Mapping

import jinja2

_SAFE_CHARACTERS = frozenset(string.ascii_letters + string.digits + " ")
_SAFE_C_CHARACTERS = _SAFE_CHARACTERS | frozenset("_-.,:+=()")


def quote_c_string(value: object) -> str:
    """Return a C string literal, with quotes, trigraphs, comment marks and newlines escaped."""
    characters = (
        chr(byte) if chr(byte) in _SAFE_C_CHARACTERS else f"\\{byte:03o}"
        for byte in str(value).encode(errors="backslashreplace")
    )
    return f'"{"".join(characters)}"'


def escape_markdown(value: object) -> str:
    """Return text that renders literally in a Markdown table cell."""
    return "".join(
        character
        if character in _SAFE_CHARACTERS or character.isalnum()
        else f"&#{ord(character)};"
        for character in str(value)
    )


def render_template(name: str, variables: Mapping[str, object]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pdelta.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"quote_c_string": quote_c_string, "escape_markdown": escape_markdown}
    return environment.get_template(f"{name}.jinja").render(variables)
