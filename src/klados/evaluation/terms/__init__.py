"""The description of sparse rows, such as a document-term matrix. A *term* is a column of it.

`keyness.py` ranks the terms of each cluster, `aggregation.py` sums the rows without making them dense,
`description.py` presents the result, and `workbook.py` writes it.
"""
