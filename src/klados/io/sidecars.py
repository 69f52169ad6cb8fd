"""The files that belong to a shapefile or a GeoPackage beside its main file."""

from pathlib import Path

DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON"}  # GDAL's, by suffix
_SHAPEFILE_SUFFIXES = (
    *(".shp", ".shx", ".dbf", ".prj", ".qpj", ".cpg", ".shp.xml"),
    *(".qix", ".sbn", ".sbx", ".fbn", ".fbx", ".ain", ".aih", ".ixs", ".mxs", ".idm", ".ind"),  # indexes
)
_SQLITE_SUFFIXES = "-wal", "-shm", "-journal"


def list_dataset_paths(path: Path) -> list[Path]:
    """Return `path`, and then every other path that its dataset may occupy."""
    path = path.expanduser().resolve()
    names = []
    if path.suffix.lower() == ".shp":  # GDAL accepts each suffix in lower or upper case
        names = [path.stem + cased for suffix in _SHAPEFILE_SUFFIXES for cased in (suffix, suffix.upper())]
    elif path.suffix.lower() == ".gpkg":
        names = [path.name + suffix for suffix in _SQLITE_SUFFIXES]
    return list(dict.fromkeys([path, *map(path.with_name, names)]))


def find_sidecar(path: Path, suffix: str) -> Path | None:
    """Return the existing file of the dataset `path` that has `suffix`, in either case."""
    return next((file for file in list_dataset_paths(path) if file.suffix.lower() == suffix and file.is_file()), None)
