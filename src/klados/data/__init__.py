"""Users' arrays and frames as typed, encoded columns.

`prepare_table` turns any input into a `Table`. A model keeps the table's `Schema`, to prepare new rows in the same way,
and an `Encoder`, to convert them to numbers. A column has a *kind*, such as numeric or ordinal. A categorical column
stores integer *codes* into its *levels* (its distinct values), and code 0 is a missing value. Start with `table`.

Input:
    `adapters/`: one interface to NumPy, SciPy, pandas, polars and Arrow containers.
    `column_selection`, `name_patterns`, `inference/`: the user's column arguments, and the rules for the unset ones.
    `codebook`, `categories`: the column metadata and level order that a file declares.
    `partitioned/`, `spatial/`: Dask collections, and rasters and shapes.

Tables:
    `table`, `columns`, `column`, `rows`, `weights`: a table and its components.
    `coverage`: the rows with no or few known values.
    `derived_columns`, `transform`: columns that are computed from input columns.
    `ratings`, `cover`: the two types whose codes and labels become scores.
    `answer_labels`, `level_order`: the number, the meaning and the order of a level's text.
    `schema`, `roles`, `omitted_levels`, `hashed_levels`: the column metadata that a model stores.

New rows:
    `new_rows`, `new_numbers`, `new_ratings`: the checks of their levels, their numbers and their rating codes.
    `short_rows`: a few rows, read directly into the fitted codes.
    `value_limits`, `value_checks`: the statistics that a fit stores for those checks, and the switch that skips them.

Numeric forms:
    `encoder`, `numeric_matrix`, `column_statistics`, `one_hot`, `moments`: the fitted conversion to scaled numbers.
    `transform_selection`, `column_transforms`, `distribution`: logarithms and other maps of skewed columns.
    `row_transform_selection`, `row_transforms`: maps of whole rows, for abundances, profiles and locations.
    `imputation`: missing coordinates, from a row's known ones.
    `observations`, `embedding`: a sample of independent observations, and its Euclidean points, for the selection of k.
    `deduplication`: the distinct rows, with their total weights.
"""
