"""Tables whose columns were computed from other columns, as the axes of an ordination are."""

from collections.abc import Hashable, Sequence
from typing import Protocol, Self

from klados.data.adapters.sources import Data
from klados.data.embedding import Embedding
from klados.data.partitioned.partitions import Partitions
lazy from klados.data.schema import Schema
lazy from klados.data.table import Table


class Transform(Protocol):
    """A fitted map from a user's columns to the clustered columns. A model stores it to predict from raw rows."""

    @property
    def names(self) -> Sequence[Hashable]:
        """The names of the output columns."""

    @property
    def source(self) -> Schema | None:
        """The schema of the input columns, or None if the input was a dissimilarity matrix."""

    @property
    def is_weighted(self) -> bool:
        """Whether the input rows had weights."""

    @property
    def skips_missing(self) -> bool:
        """Whether a missing category was ignored, and was not a level."""

    @property
    def rescales_weights(self) -> bool:
        """Whether the weights of the output rows differ from those of the input rows."""

    @property
    def mean_observation_count(self) -> float | None:
        """The mean number of observations for each distinct input row, if it is known."""

    def conform(self, data: Data) -> Table:
        """Return raw rows with the input columns and their fitted codes."""

    def project(self, table: Table) -> Table:
        """Return the output columns for a table from `conform`."""

    def transform_rows(self, data: Data) -> Table:
        """Return the output columns for raw rows, with NaN for a row that has no known value."""

    def add_jitter(self, embedding: Embedding, names: Sequence[Hashable]) -> Embedding:
        """Add jitter to the output columns `names`, so that discrete input columns do not look like clusters."""

    def format_notes(self) -> list[str]:
        """Return lines for a summary."""

    def redact(self, row_count: int) -> Self:
        """Return the transform without the data that a default saved file must not contain."""

    def check_saving(self, rows: bool) -> None:
        """Raise InputError if the transform cannot be saved with this value of `rows`."""


class TransformedData:
    """The output of a `Transform`, which every method accepts in place of a table."""

    def as_table(self) -> Table:
        raise NotImplementedError

    def get_lazy_partitions(self) -> tuple[Data, Partitions[Table]] | None:
        """Return the Dask input and the output for each of its partitions, or None if the rows are in memory."""
        raise NotImplementedError

    def get_transform(self) -> Transform:
        raise NotImplementedError
