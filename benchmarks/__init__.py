"""Benchmarks of Klados against other libraries. See `python -m benchmarks --help`.

A *case* is one seeded input and the *contenders* that are timed on it: Klados and its *peers*, the competing
implementations. Each module registers its cases on import, and `harness.py` times them. `sweep.py` takes its inputs
from `input_formats.py` and its peers from `peers.py`. `model_selection.py`, `linkage_dispatch.py` and
`scaling.py` are standalone scripts.
"""

import os

# A pinned OpenBLAS kernel would slow the peers that multiply matrices. This must precede NumPy's import.
for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[name]
