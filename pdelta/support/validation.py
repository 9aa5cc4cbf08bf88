"""One-line messages for pydantic's validation errors."""

import reprlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_REPR = reprlib.Repr(maxlevel=2, maxstring=60, maxother=60)


def format_validation_error(error: ValidationError, source: object = None) -> str:
    """Return the first of the errors as one line that names `source`, the key and the value.

    For example: "board.toml: clock_mhz must be a valid number, not 'fast'".
    """
    details = error.errors(include_url=False)[0]
    segments = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in details["loc"])
    key, reason = "".join(segments).removeprefix("."), details["msg"]
    value = _REPR.repr(details["input"])
    match details["type"]:
        case "missing" | "missing_argument" | "missing_keyword_only_argument":
            text = f"the key {key!r} is missing"
        case "extra_forbidden" | "unexpected_keyword_argument":
            text = f"the key {key!r} is unknown"
        case "value_error":  # A validator's own message names the value.
            text = f"{key}: " * bool(key) + str(details["ctx"]["error"])
        case "json_invalid":
            text = f"invalid JSON: {details['ctx']['error']}"
        case "model_type" | "dataclass_type" | "dict_type":
            text = f"{key or 'the top level'} must be an object, not {value}"
        case _:
            _, separator, constraint = reason.partition(" should ")
            predicate = f" must {constraint}" if separator else f": {reason}"
            text = f"{key or 'the top level'}{predicate}, not {value}"
    return " ".join((text if source is None else f"{source}: {text}").splitlines())
