"""Segmentation: split rows in a fixed order into k contiguous segments, with the minimum sum of squares.

The optimal split of the first j rows into k segments extends an optimal split of fewer rows into k − 1 segments. So a
dynamic program (Fisher, 1958) finds the exact optimum, for every smaller k too. The rule that selects k from those
costs is in `model_selection.segmentation_rule`.

| module            | job                                                         |
| ----------------- | ----------------------------------------------------------- |
| `segment`         | the public function                                         |
| `dynamic_program` | the tables of optimal costs, and the bound that prunes them |
| `result`          | `Runs`                                                      |

Terms:

- A *segment* is a range of consecutive rows. The public interface calls it a *run*.
- Its *cost* is the weighted sum of squares about its mean, in the coordinates of a Euclidean metric.
"""
