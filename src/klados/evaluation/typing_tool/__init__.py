"""The typing tool: a scorecard on a few columns that recovers the labels of any clustering.

- `fit.py` has the public function and the cross-validation, and `result.py` the `TypingTool`.
- `scorecard.py` scores rows. `candidates.py` encodes the columns as features, `selection.py` selects among them, and
  `logit.py` fits their coefficients.
- `workbook.py` writes the scorecard as a workbook, with the text of `guide.py`. `questions.py` has the formulas for
  one column, and `formulas.py` combines them into a row.

A *term* maps one column to *points* for each cluster. A row's *score* for a cluster is the sum of its points.
A *listed* level has points. Any other level, whether rare or unseen, scores 0.
"""
