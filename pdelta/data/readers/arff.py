"""The reader of Weka's ARFF, dense, sparse or relational."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from pdelta.data.readers.dialect import Dialect
from pdelta.data.readers.layout import Layout
from pdelta.data.readers.options import ReadOptions, check_shape
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.rows import RowParser
from pdelta.data.readers.source import Source

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_FIRST_VALUE = re.compile(rf"\{{\s*({_QUOTED}|[^,}}]*)")
_SPARSE_ENTRY = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}\s]+)")
_QUOTED_VALUE = re.compile(rf"(^|[,{{\s])({_QUOTED})")
_VALUE = re.compile(rf"{_QUOTED}|[^,\s]+|(?<=,)(?=\s*,)")
_UNCOMMENTED = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=[^\s,'}}])%(?=[^\s]|\s*(?:,|$)))*")
_ROW_WEIGHT = re.compile(r"(?<=\S)[,\s]+\{\s*[-+.\deE]+\s*\}\s*$")


@dataclass
class _Attribute:
    name: str
    declaration: str
    members: list[_Attribute] = field(default_factory=list)
    """The attributes of each instance in a relational attribute's bag."""


def is_arff(source: Source) -> bool:
    """Whether the first line that is neither blank nor a comment is an ARFF declaration."""
    statements = (line for line in source.preview_lines() if line.lstrip()[:1] not in ("%", ""))
    return bool(re.match(r"\s*@(relation|attribute)\s", next(statements, ""), re.IGNORECASE))


def read_arff(source: Source, options: ReadOptions) -> ParsedTable:
    lines = source.read_lines()
    attributes, header_line_count = _read_attributes(lines)
    check_shape(0, len(attributes))
    rows = _densify_lines(lines, attributes, header_line_count, options)
    if any(attribute.members for attribute in attributes):
        attributes, rows = _flatten_bags(attributes, rows, header_line_count)
    nominal_columns = [index for index, item in enumerate(attributes) if item.declaration[0] == "{"]
    text_columns = [
        index
        for index, item in enumerate(attributes)
        if item.declaration.lower().startswith(("{", "string", "date"))
    ]
    names = [attribute.name for attribute in attributes]
    layout = Layout(
        names,
        text_columns,
        lines_before_data=header_line_count,
        word_columns=list(range(len(names))),
    )
    dialect = Dialect(delimiter=",", quotechar="'", escapechar="\\")
    parser = RowParser(dialect, layout, replace(options, keep_blank_rows=False))
    table = parser.build_table(parser.read(rows), ".")
    table.metadata = {index: {"notation": "text"} for index in nominal_columns}
    table.separator_rows = []
    return table


def _read_attributes(lines: Iterator[str]) -> tuple[list[_Attribute], int]:
    """Consume the header. Return its attributes and its number of lines."""
    scopes: list[list[_Attribute]] = [[]]
    for line_count, line in enumerate(lines, 1):
        if re.match(r"\s*@data\b", line, re.IGNORECASE) and scopes[0]:
            return scopes[0], line_count
        if match := _ATTRIBUTE.match(line):
            scopes[-1].append(attribute := _Attribute(_unquote(match[1]), match[2]))
            if attribute.declaration.lower().startswith("relational"):
                scopes.append(attribute.members)
        elif re.match(r"\s*@end\s", line, re.IGNORECASE) and len(scopes) > 1:
            scopes.pop()
    raise ValueError("an ARFF file requires @attribute lines, and rows below a @data line")


def _unquote(text: str) -> str:
    if text[:1] not in ("'", '"'):
        return text
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text[1:-1])


def _densify_lines(
    lines: Iterable[str], attributes: list[_Attribute], lines_before: int, options: ReadOptions
) -> Iterator[str]:
    """Yield each line in dense form, with commas and single quotes, and without its comment."""
    # An attribute that a sparse row omits is 0, or its first nominal value.
    defaults = [
        _convert_to_single_quotes(value[1].strip())
        if (value := _FIRST_VALUE.match(attribute.declaration))
        else "0"
        for attribute in attributes
    ]
    has_weights, has_commas = False, len(attributes) > 1
    for line_number, line in enumerate(lines, lines_before + 1):
        if '"' in line:
            line = _convert_to_single_quotes(line)
        if "%" in line and (uncommented := _UNCOMMENTED.match(line)):
            line = uncommented[0].rstrip() + "\n"
        if "{" in line:
            line, weight_count = _ROW_WEIGHT.subn("\n", line)
            if weight_count and not has_weights:
                options.add_note(f"ignored the row weights, from line {line_number}")
                has_weights = True
            if line.lstrip().startswith("{"):
                line = _expand_sparse_row(line, defaults, line_number)
        if "\t" in line or (has_commas and "," not in line):
            line = ",".join(_VALUE.findall(line)) + "\n"
        yield line


def _expand_sparse_row(line: str, defaults: list[str], line_number: int) -> str:
    if line.count("}") != "".join(re.findall(_QUOTED, line)).count("}") + 1:
        raise ValueError(f"line {line_number} is truncated")
    row = defaults.copy()
    for index, value in _SPARSE_ENTRY.findall(line):
        if int(index) >= len(row):
            raise ValueError(
                f"line {line_number} has attribute index {index}; "
                f"the valid range is 0 to {len(row) - 1}"
            )
        row[int(index)] = value
    return ",".join(row) + "\n"


def _flatten_bags(
    attributes: list[_Attribute], lines: Iterable[str], lines_before: int
) -> tuple[list[_Attribute], Iterator[str]]:
    """Replace each relational attribute with the attributes of each instance in its bag."""
    rows, sizes = [], dict[int, int]()
    for line_number, line in enumerate(lines, lines_before + 1):
        values = _VALUE.findall(line)
        for index, attribute in enumerate(attributes[: len(values)]):
            if attribute.members:
                instances = _unquote(values[index]).strip().split("\n")
                if len(instances) != sizes.setdefault(index, len(instances)):
                    raise ValueError(
                        f"the relational attribute {attribute.name!r} has {len(instances)} "
                        f"instances in line {line_number} and {sizes[index]} in the first row: "
                        "only bags of one size form a table"
                    )
                values[index] = ",".join(instances)
        rows.append(",".join(values) + "\n")
    flattened = chain.from_iterable(
        (
            replace(member, name=f"{attribute.name}[{instance}].{member.name}")
            for instance in range(sizes.get(index, 0))
            for member in attribute.members
        )
        if attribute.members
        else [attribute]
        for index, attribute in enumerate(attributes)
    )
    return list(flattened), iter(rows)


def _convert_to_single_quotes(text: str) -> str:
    def replace_quotes(match: re.Match[str]) -> str:
        inner = re.sub(r"(\\.)|'", lambda part: part[1] or "\\'", match[2][1:-1])
        return f"{match[1]}'{inner}'"

    return _QUOTED_VALUE.sub(replace_quotes, text)
