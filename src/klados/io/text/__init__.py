"""Split delimited or aligned text into records. `delimited` is the entry point, and `fast_csv` its fast path."""
