"""Load saved models of every format version.

`load` reads a file and dispatches on its version. `saved_names` fixes the class and field names in files, and lists the
only classes that a file may build. `version_1` and `version_2` migrate older files. Saving is in `core.saving`.
`write` writes a table with its cluster labels.
"""
