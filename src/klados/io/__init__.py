"""Read and write files. Reading runs in stages, each of which uses the result of the previous one.

| stage   | determines                       | modules                                                            |
| ------- | -------------------------------- | ------------------------------------------------------------------ |
| bytes   | compression, format and encoding | `contents`, `text.decoding`                                        |
| dialect | the separator and quoting        | `text`: `dialect`, `fixed_width`                                   |
| layout  | titles, header, data and totals  | `parsing`: `location`, `layout`, `headers`, `footers`, `subtotals` |
| types   | the type of each column          | `parsing`: `column_types`, `tokens`, `numbers`, `decimals`, `dates` |
| roles   | which columns are clustered      | `klados.data.inference`                                            |

`reading` dispatches on the format, and `options` holds its arguments. Text and workbooks pass through every stage. The
other `formats` declare their layout and types. Each reader returns a `ParsedTable`, whose `RawTable` lets `writing`
output every cell unchanged. `matrices` reads precomputed dissimilarities.

An *ambiguity* is an error message for a column with two plausible parses. It is raised only if the column is used.
"""
