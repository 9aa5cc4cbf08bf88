"""The input of the readers: a file's content, decompressed and decoded."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from pathlib import Path

import chardet

from pdelta.data.names import format_names
from pdelta.data.readers.options import ReadOptions, check_byte_count, check_shape
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, Option
from pdelta.support.parallel import create_progress_bar

_BLOCK_BYTES = 1 << 20
_PROBE_BYTES = 64
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "cp949", "gb18030"),
)
"""Unicode, and the code pages in which spreadsheets most often save."""
_DECOMPRESSORS: dict[bytes, Callable[[io.BytesIO], io.Reader[bytes]]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_UNSUPPORTED_FORMATS = {
    rb"PAR1\x15": "Parquet",
    rb"ARROW1\0": "Feather",
    rb"\x89HDF": "HDF5",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"SQLite format": "an SQLite database",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"%PDF": "PDF",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": "a zstd, 7z, RAR or tar file",
    rb'\s*(\[\s*[\[{]|\{\s*")': "JSON",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "XML or HTML",
    rb"(?:[-+.\d]+(?: \d+:[-+.\de]+){3,} ?\r?\n){2}": "in LIBSVM's format",
}


class Source:
    """A file's content, as `data`, as the members of a zip archive, or as lines of text.

    Text is decoded once, on first use, however many readers inspect its first lines.
    """

    def __init__(self, data: bytes, options: ReadOptions) -> None:
        self.data, self.options = data, options
        self.member_names: list[str] = []
        """Empty unless the content is a zip archive."""
        if data.startswith(b"PK\x03\x04"):
            archive = self.open_archive()
            check_byte_count(sum(member.file_size for member in archive.infolist()))
            self.member_names = archive.namelist()
        self._lines = _decode_lines(data, options)
        self._buffered_lines: list[str] = []

    @property
    def lacks_line_break(self) -> bool:
        """Whether the text ends within a line, as a truncated file does."""
        return not self.data[-_BLOCK_BYTES:].rstrip(b"\0\x1a").endswith((b"\n", b"\r"))

    def open_archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(self.data))

    def extract_single_member(self) -> bytes:
        """Return the content of the archive's only file, ignoring hidden ones."""
        names = [name for name in self.member_names if name.rpartition("/")[2][:1] not in ("", ".")]
        if len(names) != 1 or names[0].endswith(".zip"):
            raise ValueError(
                f"the archive holds {format_names(names) or 'no file'}: unpack it first"
            )
        try:
            return _read_within_limits(self.open_archive().open(names[0]))
        except RuntimeError as error:  # A password, or an unsupported compression method.
            raise ValueError(f"unpack the archive first: {error}") from error

    def preview_lines(self) -> Iterator[str]:
        """Yield lines from the start, and keep them for `read_lines`."""
        yield from self._buffered_lines
        for line in self._lines:
            self._buffered_lines.append(line)
            yield line

    def read_lines(self) -> Iterator[str]:
        """Return an iterator over all lines, which can be consumed only once."""
        return chain(self._buffered_lines, self._lines)

    def close(self) -> None:
        """Stop decoding, and close its progress bar."""
        self._lines.close()


def read_bytes(path: PathLike) -> bytes:
    """Return the decompressed content of a file, or of the standard input for "-"."""
    if path == "-":
        data = _read_within_limits(sys.stdin.buffer)
    else:
        check_byte_count(Path(path).stat().st_size)
        with Path(path).open("rb") as file:
            data = _read_within_limits(file)
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, data):
            try:
                return _read_within_limits(decompress(io.BytesIO(data)))
            except (OSError, EOFError, lzma.LZMAError) as error:
                raise ValueError(f"the file is damaged or truncated: {error}") from error
    return data


def _read_within_limits(file: io.Reader[bytes]) -> bytes:
    """Read a stream of unknown size to its end, checking the size limits after each block."""
    content, line_count = io.BytesIO(), 0
    while block := file.read(_BLOCK_BYTES):
        content.write(block)
        line_count += block.count(b"\n")
        check_byte_count(content.tell())
        check_shape(line_count - 1, 1)
    return content.getvalue()


def _decode_lines(data: bytes, options: ReadOptions) -> Generator[str]:
    """Yield each line, terminated by a line feed. The encoding is detected unless it is given."""
    for signature, name in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, data):
            raise ValueError(f"this is {name}, which pdelta does not read: save the table as CSV")
    # A logger that loses power leaves NULs at the end. UTF-16 and UTF-32 have them throughout.
    if b"\0" not in data[:_PROBE_BYTES]:
        data = data.rstrip(b"\0")
    encoding = options.encoding or chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS
    ).get("encoding")
    if encoding is None:
        raise ValueError(
            Message(t"this is not text, a workbook or npz; if it is text, set {Option('encoding')}")
        )
    raw, line_count = io.BytesIO(data), 0
    text = io.TextIOWrapper(raw, encoding)
    with create_progress_bar("reading" if options.progress else None, len(data), "B") as bar:
        try:
            while lines := text.readlines(_BLOCK_BYTES):
                if not line_count:
                    lines[0] = lines[0].lstrip("\ufeff")
                lines[-1] = lines[-1].rstrip("\n\x1a") + "\n"
                if "\0" in "".join(lines):
                    line_number = line_count + 1 + ["\0" in line for line in lines].index(True)
                    raise ValueError(
                        Message(
                            t"line {line_number} contains a NUL character; "
                            t"if the file is text, set {Option('encoding')}"
                        )
                    )
                yield from lines
                line_count += len(lines)
                bar.update(raw.tell() - bar.n)
        except UnicodeError as error:
            raise ValueError(
                Message(t"this is not {encoding} text: set {Option('encoding')}")
            ) from error
