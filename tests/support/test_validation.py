"""pydantic's errors as one line."""

import pytest
from pydantic import BaseModel, ValidationError

from pdelta.support.validation import format_validation_error


class Document(BaseModel, strict=True, extra="forbid"):
    gains: list[float]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({}, "the key 'gains' is missing"),
        ({"gains": [], "gain": 1}, "the key 'gain' is unknown"),
        ({"gains": [1, "a\nb"]}, "gains[1] must be a valid number, not 'a\\nb'"),
        (list(range(99)), "the top level must be an object, not [0, 1, 2, 3, 4, 5, ...]"),
    ],
)
def test_the_message_names_the_file_the_key_and_the_value(document, expected):
    with pytest.raises(ValidationError) as error:
        Document.model_validate(document)
    assert format_validation_error(error.value, "f.json") == f"f.json: {expected}"
