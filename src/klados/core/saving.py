"""The saved format: one JSON object, with a version and a checksum. docs/saving.md specifies it."""

import json
from hashlib import sha256
from pathlib import Path

from klados.core.codec import Json, encode_json
from klados.errors import InputError, check_invariant
from klados.runtime.files import PathLike, write_atomically
lazy from klados.persistence.saved_names import SAVED_CLASSES

FORMAT_VERSION = 3


def write_model(path: PathLike, kind: str, model: object) -> None:
    text = _dump_canonical_json(encode_json(model, SAVED_CLASSES))
    header = json.dumps(
        {"format": "klados", "version": FORMAT_VERSION, "kind": kind, "sha256": _compute_checksum(kind, text)}
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(f'{header[:-1]}, "model": {text}}}\n', "ascii")


def read_model(path: PathLike) -> tuple[int, str, Json]:
    """Return a file's version, kind and JSON model. A damaged file raises KeyError, TypeError or ValueError."""
    saved = json.loads(Path(path).expanduser().read_bytes())
    check_invariant(saved["format"] == "klados")
    if saved["version"] > FORMAT_VERSION:
        raise InputError(f"{path} has format version {saved['version']}, from a newer Klados. Upgrade Klados.")
    check_invariant(
        saved["version"] >= 1
        and saved["sha256"] == _compute_checksum(saved["kind"], _dump_canonical_json(saved["model"]))
    )
    return saved["version"], saved["kind"], saved["model"]


def _dump_canonical_json(model: Json) -> str:
    return json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _compute_checksum(kind: str, model: str) -> str:
    return sha256((kind + model).encode()).hexdigest()
