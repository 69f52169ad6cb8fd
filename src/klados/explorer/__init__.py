"""The explorer of a tree: one offline page, or a notebook widget, in which the cut is changed by hand.

The explorer holds the *top* of the tree. Its lowest nodes are the *tips*, and the others are *splits*. Any cut of the
top has nodes as its clusters, so Python computes and formats each node's figures once, and the front end only selects
them. The *content* is all that the front end receives, and a *line* is a row of the crosstab.

| modules                 | job                                                                           |
| ----------------------- | ----------------------------------------------------------------------------- |
| `top`                   | the top of the tree, and the cuts of it                                       |
| `disclosure`            | the figures that are withheld by default, since they would reveal single rows |
| `profiles`              | each node's share, crosstab column and distinctive lines, from `describe`     |
| `factor_map`, `shapes`  | the two maps                                                                  |
| `reproduction`          | the script and the command that build the tree                                |
| `content`               | assembles and compresses the above                                            |
| `page`, `widget`        | the HTML file, and the anywidget                                              |
| `assets`, `frontend/`   | the script and the stylesheet of both; `frontend/types.d.ts` has the content  |
"""
