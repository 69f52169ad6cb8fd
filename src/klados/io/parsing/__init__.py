"""Infer the layout and the column types of a table of text cells.

`location` extracts the table from a file's records, using `layout`, `headers` and `footers`. `tabulation` drops rows
that are not data (`subtotals`) and calls `column_types`, which uses `numbers`, `decimals` and `dates`. In `patterns`, a
cell is a *value* (a number or date), *blank* (empty or missing), or a *word* (other text). A *token* is the
normalized text of a cell.
"""
