"""`Table`: the columns to cluster, with row names and weights. `prepare_table` builds one from any in-memory data."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from klados.data.adapters.sources import Data, Source, open_source
from klados.data.adapters.sparse import SparseBlock, is_sparse, to_canonical_csr
from klados.data.column import Column
from klados.data.column_selection import DEFAULT_SELECTION, ColumnSelection
from klados.data.columns import Columns
from klados.data.cover import CoverEncoding
from klados.data.derived_columns import Derivation
from klados.data.inference.selection import Selection, select_columns
from klados.data.ratings import RatingScale, center_scores, count_straight_liners, label_scores
from klados.data.roles import Roles
from klados.data.rows import RowIndex
from klados.data.short_rows import ShortRowReader
from klados.data.transform import Transform, TransformedData
from klados.data.value_limits import InputColumns
from klados.data.weights import Weights, validate_weights
from klados.errors import InputError
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job


@dataclass(frozen=True, eq=False)
class Table:
    """The columns to cluster.

    Attributes:
        weights: The row weights, or None if all are 1.
        has_column_names: False for a bare array, whose columns are identified by index.
        transform: The map from raw rows to these columns, if they are the axes of an ordination.
        known_counts: With a `transform`, the number of known values in each raw row.
        input_columns: The user's columns behind `columns`, in all rows. None for sparse or transformed rows.
    """

    columns: Columns
    rows: RowIndex
    weights: Array | None = None
    has_column_names: bool = True
    roles: Roles = field(default_factory=Roles)
    transform: Transform | None = None
    known_counts: Array | None = None
    input_columns: InputColumns | None = None

    @property
    def names(self) -> Sequence[Hashable]:
        return self.columns.names

    def with_columns(self, columns: Sequence[Column]) -> Table:
        if columns is self.columns:
            return self
        return replace(self, columns=columns if isinstance(columns, Columns) else Columns(columns))

    def drop_value_limits(self) -> Table:
        """Return the table for a call that never predicts, and so can skip the pass that `value_limits` needs."""
        return replace(self, input_columns=None)

    def apply_derivations(self, derivations: Mapping[Hashable, Derivation]) -> Table:
        """Return the table with `derivations` applied to its columns, and recorded in its `roles`."""
        if not derivations:
            return self
        table = self.with_columns(Roles(derivations=derivations).derive_columns(self.columns))
        return replace(table, roles=replace(self.roles, derivations={**self.roles.derivations, **derivations}))

    def convert_ratings(self, centers_ratings: bool, labels_ratings: bool) -> Table:
        """Return the table with its ratings centred, or labelled, or both. `roles` records each, so none repeats."""
        table, scales = self, self.roles.select_derivations(RatingScale)
        if centers_ratings and not self.roles.centers_ratings:
            table = table.with_columns(center_scores(table.columns, scales))
            table = replace(table, roles=replace(table.roles, centers_ratings=True))
        if labels_ratings and scales and not self.roles.labels_ratings:
            table = table.with_columns(label_scores(table.columns, scales))
            table = replace(table, roles=replace(table.roles, labels_ratings=True))
        return table

    def drop_weightless_levels(self) -> Table:
        """Return the table without the nominal levels that occur only in rows of weight 0, so no model knows them."""
        if self.weights is None or self.weights.all() or "nominal" not in self.columns.kinds:
            return self
        has_weight = self.weights > 0
        columns = [column.drop_weightless_levels(has_weight) for column in self.columns]
        return self if [column.levels for column in columns] == self.columns.levels else self.with_columns(columns)

    def take(self, rows: Array) -> Table:
        weights, counts = (None if values is None else values[rows] for values in (self.weights, self.known_counts))
        columns = self.columns.take(rows)
        return replace(self, columns=columns, rows=self.rows.take(rows), weights=weights, known_counts=counts)

    def format_cell(self, row: int, column: int) -> str:
        """Return the location of a cell, for an error message."""
        return f"Row {self.rows.format_row(row)} of column {self.names[column]!r}"


def prepare_table(data: Data, selection: ColumnSelection = DEFAULT_SELECTION) -> Table:
    """Return a user's in-memory data as a table, with its columns selected and typed by `select_columns`."""
    if isinstance(data, Table):
        return data.convert_ratings(selection.center_ratings, selection.labels_ratings)
    if isinstance(data, TransformedData):
        check_no_selection(selection)
        return data.as_table()
    if is_sparse(data):
        column_selection = replace(selection, weights=None, id=None if selection.id is False else selection.id)
        if names := column_selection.list_set_fields():
            raise InputError(f"{names[0]} does not apply to a sparse matrix. Select its columns before you pass it.")
        return build_sparse_table(data, selection.weights)
    source = open_source(data).mask_missing_codes(selection.missing_codes)
    resolved = select_columns(source, **selection.to_arguments(), keeps_context=selection.keeps_context)
    table = build_selected_table(source, resolved, selection.weights)
    return table.convert_ratings(selection.center_ratings, selection.labels_ratings)


def build_sparse_table(matrix: Data, weights: Weights = None) -> Table:
    """Return a sparse matrix as a table without column names."""
    block, row_count = SparseBlock(to_canonical_csr(matrix)), matrix.shape[0]
    row_weights = None if weights is None else validate_weights(weights, row_count)
    return Table(block, RowIndex(row_count), row_weights, has_column_names=False)


def check_no_selection(selection: ColumnSelection) -> None:
    """Raise InputError if `selection` sets any field. Call it where the data is an ordination."""
    if names := selection.list_set_fields():
        raise InputError(f"data is an ordination, so {names[0]} has no effect. Give it to ordinate instead.")


def build_selected_table(
    source: Source, selection: Selection, weights: Weights = None, reader: ShortRowReader | None = None
) -> Table:
    """Return the table for a resolved `selection`. `weights` applies only if `selection` has no weight column.

    With a model's `reader`, a short table may already have the model's codes.
    """
    column_indices, types = selection.column_indices, selection.types

    def get_typed_column(index: int) -> Column:
        column = source.get_column(index)
        return column.as_kind(types[index]) if index in types else column

    columns: Columns | None = (
        None if types or (source.has_column_names and len(column_indices) < 3) else source.get_block(column_indices)
    )
    if columns is None and reader is not None:
        columns = reader.read_block(source, column_indices)
    if columns is None:
        job = Job("Encoding columns", source.row_count * len(column_indices))
        columns = Columns(job.map(get_typed_column if types else source.get_column, column_indices))
    rows = _build_row_index(source, selection.id_index)
    if selection.weight_index is not None:
        weights = source.get_native_column(selection.weight_index)
    rows.check_index_order(getattr(weights, "index", None), "weights")
    row_weights = None if weights is None else validate_weights(weights, source.row_count)
    declared_names = {source.names[index] for index in types}
    scales = selection.roles.select_derivations(RatingScale)
    scored_names = {*scales, *selection.roles.select_derivations(CoverEncoding)}
    input_columns = InputColumns(columns, declared_names, source.has_column_names, scored_names)
    table = Table(columns, rows, row_weights, source.has_column_names, selection.roles, input_columns=input_columns)
    if scales:
        scales = {
            column.name: scales[column.name].record_wording(column) for column in columns if column.name in scales
        }
    table = table.apply_derivations({**selection.roles.derivations, **scales})
    if not scales:
        return table
    return replace(table, roles=replace(table.roles, straight_liner_count=count_straight_liners(table.columns, scales)))


def build_raw_table(source: Source, names: Sequence[Hashable] | None = None, id_index: int | None = None) -> Table:
    """Return the columns `names` (by default all), without inference rules. Column `id_index` names the rows."""
    column_indices: Sequence[int] = (
        range(len(source.names)) if names is None else [source.find_column_index(name) for name in names]
    )
    if id_index is not None:
        column_indices = [index for index in column_indices if index != id_index]
    return build_selected_table(source, Selection(column_indices, {}, id_index, None, Roles()))


def extract_column(data: Data, name: Hashable) -> Column:
    """Return the column `name` of `data`, without inference rules."""
    source = open_source(data)
    return source.get_column(source.find_column_index(name))


def _build_row_index(source: Source, id_index: int | None) -> RowIndex:
    index, names = source.index, None
    if id_index is not None:
        names = source.copy_values(id_index)
    elif index is not None and not (type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)):
        names = index.to_numpy(object if index.dtype.kind in "mM" else None)
    return RowIndex(source.row_count, names, source.library, index)
