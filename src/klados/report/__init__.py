"""The self-contained HTML report. No other package imports Jinja.

`page.py` builds a `ReportSection` from each `ReportSubject` (`subject.py`), and `rendering.py` fills the files in
`templates/`. `findings.py` provides the overview text and the bootstrap stability, `cluster_details.py` a column of
the table of sizes, `figures.py` the figures, `method_text.py` the Method section, and `reproduction_script.py` the code
that repeats the fit. `row_names.py` checks that a report without row names does not disclose them in its crosstab.

`vegetation.py` adds the sections on species and on a second table.

To add a section, write a template and a function from a `ReportSubject` to a list of `ExtraSection`, which is empty
for other data. Add the function to `_EXTRA_SECTION_BUILDERS` in `page.py`.
"""
