"""Load a file's bytes, decompress them, and detect their format."""

import gzip
import io
import mmap
import re
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal
lazy import zipfile

from klados.errors import InputError, create_unknown_name_error, format_list
from klados.io.options import ReadOptions
from klados.runtime.files import PathLike
from klados.runtime.resources import check_memory

type File = PathLike | IO[bytes] | IO[str]
type Format = Literal["text", "workbook", "parquet", "spss", "stata", "arff", "layer"]

LARGE_FILE_BYTES = 1 << 19  # bytes
_MEMORY_PER_TEXT_BYTE = 16  # worst case
_NOT_TEXT = rb"(?![^\x00-\x08\x0e-\x1f]*[\r\n])"  # so that a column may be named PAR1
_GEOJSON = rb'(\xef\xbb\xbf)?\s*\{(?s:.*?)"type"\s*:\s*"Feature(Collection)?"'

_SIGNATURES: dict[Format, bytes] = {
    "parquet": b"PAR1" + _NOT_TEXT,
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "spss": rb"\$FL[23]@",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",  # the fourth byte is unused, and may hold anything
    "layer": rb"(?s)SQLite format 3\x00.{52}GP|\x00\x00\x27\x0a|" + _GEOJSON,
    "arff": rb"(?i)(\xef\xbb\xbf)?(\s|%.*\n)*+@relation\s",
}
_CONVERT_HINT = "Save the table as CSV or Parquet."
_EXTRACT_HINT = "Unpack it first."
_UNSUPPORTED_FORMATS = {
    "a SAS file": (rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", _CONVERT_HINT),
    "an R data file": (rb"RD[XAB][23]\n|X\n\x00\x00\x00[\x02\x03]", _CONVERT_HINT),
    "an SPSS portable file": (rb"(?s).{40}ASCII SPSS PORT FILE", "Save it as .sav."),
    "an Arrow or Feather file": (rb"ARROW1\x00|FEA1" + _NOT_TEXT, "Save it as Parquet."),
    "an SQLite database": (rb"(?s)SQLite format 3\x00(?!.{52}GP)", _CONVERT_HINT),
    "a dBase table": (
        rb"\x03[\x00-\xff][\x01-\x0c][\x01-\x1f]",
        f"If it is part of a shapefile, give the .shp. {_CONVERT_HINT}",
    ),
    "an HDF5, NetCDF or MATLAB file": (rb"\x89HDF|CDF[\x01\x02\x05]|MATLAB \d\.\d MAT", _CONVERT_HINT),
    "a TIFF image or raster": (rb"II[*+]\x00|MM\x00[*+]", "Open it in Python, and pass the array."),
    "a NumPy file": (rb"\x93NUMPY", "Open it with numpy.load, and pass the array."),
    "a Python pickle": (rb"\x80[\x02-\x05]", _CONVERT_HINT),
    "a PDF document": (rb"%PDF-", _CONVERT_HINT),
    "JSON": (b"(?!" + _GEOJSON + rb')\s*(\[\s*(\{\s*"|\[\s*["\d-])|\{\s*"[^"\n]*"\s*:)', _CONVERT_HINT),
    "HTML or XML": (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table[ >])", "Save the table as CSV or xlsx."),
    "packed by bzip2, xz, zstd, 7-Zip or RAR": (
        rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a",
        _EXTRACT_HINT,
    ),
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_WORKBOOK_SUFFIXES = ".xlsx", ".xls", ".ods"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOK_SUFFIXES, ".sav", ".dta", ".parquet", ".arff")
_AUXILIARY_MEMBER = re.compile(r"(?i)metadata|table-notes|readme|__MACOSX")


@dataclass(frozen=True)
class Contents:
    """A file's bytes. A large file on disk is memory-mapped, and keeps its `path` so that polars need not copy it."""

    data: bytes | mmap.mmap
    path: Path | None = None
    origin: Path | None = None  # the path of an uncompressed file of any size, for finding its sidecar files
    is_selected_member: bool = False  # whether the option `sheet` named this file in a zip archive

    @property
    def format(self) -> Format:
        """The format, by its signature. Raises InputError for one in `_UNSUPPORTED_FORMATS`."""
        head = self.data[: 1 << 16]
        for name, (signature, hint) in _UNSUPPORTED_FORMATS.items():
            if re.match(signature, head):
                raise InputError(f"The file is {name}, which Klados does not read. {hint}")
        return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), "text")

    @property
    def is_geojson(self) -> bool:
        return re.match(_GEOJSON, self.data[: 1 << 16]) is not None

    @property
    def polars_source(self) -> Path | bytes:
        return self.path or self.data[:]

    def open_stream(self) -> io.BytesIO:
        return io.BytesIO(self.data[:])

    def require_memory(self) -> None:
        _require_text_memory(len(self.data))


def load_contents(file: File, options: ReadOptions) -> Contents:
    """Return the bytes of a path, an open file, or standard input for `"-"`, extracted from any gzip or zip archive."""
    contents = _read_stored_bytes(file)
    if contents.data[:2] == b"\x1f\x8b":
        return Contents(_decompress_gzip(contents))
    if contents.data[:4] == b"PK\x03\x04":
        return _extract_zip_member(contents, options)
    return contents


def _read_stored_bytes(file: File) -> Contents:
    if hasattr(file, "read"):
        data = file.read()
        return Contents(data.encode() if isinstance(data, str) else bytes(data))
    if file == "-":
        return Contents(sys.stdin.buffer.read())
    path = Path(file).expanduser()
    with path.open("rb") as stream:
        if path.stat().st_size > LARGE_FILE_BYTES:
            return Contents(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), path, path)
        return Contents(stream.read(), origin=path if path.is_file() else None)


def require_read_memory(byte_count: float, hint: str = "Convert it to Parquet, and use --workers.") -> None:
    """Raise TooLargeError if a reader's estimate from the uncompressed size, `byte_count`, does not fit."""
    check_memory(byte_count, "Reading the file", hint)


def _require_text_memory(byte_count: int) -> None:
    require_read_memory(_MEMORY_PER_TEXT_BYTE * byte_count)


def _decompress_gzip(contents: Contents) -> bytes:
    stream, chunks = gzip.GzipFile(fileobj=contents.open_stream()), []
    try:
        while chunk := stream.read(1 << 26):
            chunks.append(chunk)
            _require_text_memory(sum(map(len, chunks)))
    except OSError, EOFError, zlib.error:
        raise InputError("The gzip file is damaged or incomplete. Compress it again.") from None
    return b"".join(chunks)


def _extract_zip_member(contents: Contents, options: ReadOptions) -> Contents:
    """Return the table in a zip archive. A workbook is also a zip archive, and is returned unchanged."""
    try:
        archive = zipfile.ZipFile(contents.open_stream())
        names = archive.namelist()
        if not _WORKBOOK_PARTS.isdisjoint(names):
            return contents
        member = _select_member(names, options.sheet)
        _require_text_memory(archive.getinfo(member).file_size)
        return Contents(archive.read(member), is_selected_member=_has_name(member, options.sheet))
    except InputError:
        raise
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError:
        raise InputError("The zip archive or workbook is damaged or locked. Save it again.") from None


def _select_member(names: list[str], sheet: str | int | None) -> str:
    """Return the member that `sheet` names, or else the only table. In a workbook, `sheet` then names a sheet."""
    if sheet is None and _filter_by_suffix(names, (".shp", ".gpkg")):
        raise InputError(
            f"The zip archive holds a map layer: {format_list(_filter_by_suffix(names, ('.shp', '.gpkg')))}. "
            "Unpack it, and give the .shp or .gpkg file."
        )
    tables = _filter_by_suffix(names, _TABLE_SUFFIXES)
    if not tables:
        raise InputError(f"The zip archive holds {format_list(names)}. None is in a format that Klados reads.")
    candidates = [name for name in tables if _has_name(name, sheet)]
    if not candidates:
        candidates = [name for name in tables if not _AUXILIARY_MEMBER.search(name)] or tables
        if sheet is not None and not candidates[0].lower().endswith(_WORKBOOK_SUFFIXES):
            raise create_unknown_name_error("file in the zip archive named", sheet, tables)
    if len(candidates) > 1:
        raise InputError(f"The zip archive holds {format_list(candidates)}. Name one with --sheet.")
    return candidates[0]


def _filter_by_suffix(names: list[str], suffixes: tuple[str, ...]) -> list[str]:
    return [name for name in names if name.lower().endswith(suffixes)]


def _has_name(member: str, name: str | int | None) -> bool:
    return name in (member, PurePosixPath(member).name)
