"""The codec between results and JSON. A dataclass or a named tuple is written under its saved class and field names.

Decoding builds only the classes in `classes`, and validates each instance, so a file can run no code.
"""

import dataclasses
import datetime as dt
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from klados.core.field_types import validate_field_types
from klados.data.adapters.sparse import Sparse, is_sparse
from klados.errors import check_invariant
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred

type Json = Any
type Record = dict[str, Json]  # the decoded fields of one object, by saved name

_DTYPES = {"b": "bool", "i": "int64", "u": "uint64", "f": "float64"}  # by NumPy's kind
_DECODER_BY_TAG: dict[str, Callable[[Json], object]] = {
    "float": float,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "microseconds": lambda count: dt.timedelta(microseconds=count),
    "datetime64": lambda count: np.datetime64(count, "ns"),
    "timedelta64": lambda count: np.timedelta64(count, "ns"),
    "tuple": tuple,
    "range": range,
    "pairs": dict,
    "deferred": Deferred.from_value,
}


class SavedClass(NamedTuple):
    """A class that files may contain.

    Attributes:
        cls: A dataclass or a named tuple.
        attributes: Maps a saved field name to its attribute name, where the two differ.
        migrate: Converts the fields of an older file.
    """

    cls: type
    attributes: Mapping[str, str] = frozendict()
    migrate: Callable[[Record], Record] = dict

    def get_fields(self) -> dict[str, str]:
        """Return the attribute name for every saved field name."""
        saved_names = {attribute: saved_name for saved_name, attribute in self.attributes.items()}
        if dataclasses.is_dataclass(self.cls):
            attributes = [field.name for field in dataclasses.fields(self.cls)]
        else:
            attributes = vars(self.cls)["_fields"]
        return {saved_names.get(attribute, attribute): attribute for attribute in attributes}

    def build_instance(self, saved_fields: Record) -> object:
        """Return a validated instance. A field that an older file lacks takes its default."""
        attributes, saved_fields = self.get_fields(), self.migrate(saved_fields)
        return validate_instance(self.cls(**{attributes[name]: value for name, value in saved_fields.items()}))


type SavedClasses = Mapping[str, SavedClass]  # by saved class name


def encode_json(value: object, classes: SavedClasses) -> Json:
    """Return `value` as plain JSON, in which any other type is an object with a tag under `"$"`."""
    return _JsonEncoder(classes).encode(value)


class _JsonEncoder:
    def __init__(self, classes: SavedClasses) -> None:
        self._classes = classes
        self._saved_names = {saved_class.cls: name for name, saved_class in classes.items()}

    def encode(self, value: object) -> Json:
        if isinstance(value, np.ndarray):
            return self._encode_array(value)
        if is_sparse(value):
            return self._encode_sparse(value)
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, Deferred):
            return _tag_value("deferred", self.encode(value.get()))
        if saved_name := self._saved_names.get(type(value)):
            fields = self._classes[saved_name].get_fields().items()
            return _tag_value(saved_name, {name: self.encode(getattr(value, attribute)) for name, attribute in fields})
        if dataclasses.is_dataclass(value) and type(value).__module__.startswith("klados."):
            raise TypeError(f"{type(value).__name__} has no entry in persistence/saved_names.py.")
        if isinstance(value, Mapping):  # as pairs, since keys may be of any type and their order may matter
            return _tag_value("pairs", [[self.encode(key), self.encode(item)] for key, item in value.items()])
        if isinstance(value, tuple):
            return _tag_value("tuple", self.encode(list(value)))
        return _tag_value("range", len(value)) if isinstance(value, range) else _encode_scalar(value)

    def _encode_sparse(self, matrix: Sparse) -> Json:
        return _tag_value("sparse", self.encode([matrix.data, matrix.indices, matrix.indptr, matrix.shape[1]]))

    def _encode_array(self, array: Array) -> Json:
        if array.dtype.names:
            return _tag_value("records", self.encode({name: array[name] for name in array.dtype.names}))
        if array.dtype.kind not in _DTYPES:
            return _tag_value("objects", self.encode(array.tolist()))
        cells = array.ravel().tolist()
        cells = cells if np.isfinite(array).all() else self.encode(cells)
        dtype = array.dtype.name if array.dtype.kind == "u" else _DTYPES[array.dtype.kind]  # codes keep their width
        return _tag_value("array", cells) | {"dtype": dtype, "shape": array.shape}


def _tag_value(tag: str, value: Json) -> Json:
    return {"$": tag, "value": value}


def _decode_sparse(values: Array, columns: Array, starts: Array, width: int) -> Sparse:
    matrix = csr_array((values, columns, starts), (len(starts) - 1, width))
    matrix.check_format(full_check=True)
    check_invariant(matrix.has_canonical_format)
    return matrix


def _encode_scalar(value: Any) -> Json:
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):  # pandas's times are finer than Python's
        value = value.to_numpy()
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _tag_value(type(value).__name__, int(value.astype(f"{value.dtype.kind}8[ns]").astype(np.int64)))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return _tag_value("float", str(value))
    if isinstance(value, dt.date):
        return _tag_value("datetime" if isinstance(value, dt.datetime) else "date", value.isoformat())
    if isinstance(value, dt.timedelta):
        return _tag_value("microseconds", value // dt.timedelta(microseconds=1))
    return value if value is None or isinstance(value, str | int | float) else str(value)


def decode_json(saved: Json, classes: SavedClasses) -> Any:
    """Invert `encode_json`. A damaged `saved` raises ValueError, TypeError or LookupError."""
    if isinstance(saved, list):
        return [decode_json(item, classes) if isinstance(item, list | dict) else item for item in saved]
    if not isinstance(saved, dict):
        return saved
    if "$" not in saved:
        return {key: decode_json(item, classes) for key, item in saved.items()}
    tag, value = saved["$"], decode_json(saved["value"], classes)
    if tag == "array":
        check_invariant(np.dtype(saved["dtype"]).kind in _DTYPES)
        return np.array(value, saved["dtype"]).reshape(saved["shape"])
    if tag == "sparse":
        return _decode_sparse(*value)
    if tag == "objects":
        return np.fromiter(value, object, len(value))
    if tag == "records":
        return np.array(list(zip(*value.values())), [(name, column.dtype) for name, column in value.items()])
    if tag not in classes:
        return _DECODER_BY_TAG[tag](value)
    instance = classes[tag].build_instance(value)
    validate_field_types(instance, classes[tag].get_fields().values())
    return instance


def validate_instance[T](instance: T) -> T:
    """Return `instance` after calling its `validate_fields`, if any, since kernels do not check their input."""
    if hasattr(instance, "validate_fields"):
        instance.validate_fields()
    return instance
