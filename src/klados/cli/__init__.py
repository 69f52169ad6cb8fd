"""The command line. Imports are lazy, so that `--help` loads no numerical library.

A command reads its file into an `InputSource`, calls a public function, and passes the result to an `OutputWriter`.

- `commands` declares each command's options and help text, and `options` the groups of options that commands share.
  `parameters` converts their annotations for Click.
- `actions` implements the commands, and `arguments` parses option values such as `COLUMN=VALUE`.
- Input: `source` reads a table, `parquet_dataset` a Dask frame, `edge_file` a connectivity graph and `environment_file`
  a second table. `metric_input` adds `--matrix` and the metric options, and `ordination` adds `--axes`.
- Output: `command_result` derives every output from a clustering, to which `support_output` and `explorer_output` add
  those of a tree. `printout` formats the text, and `output_writer` validates the paths and writes the files in one
  transaction. `progress` draws the progress bar.
- `warm_up` is the workload that `klados compile` runs.
"""

import gc
import os
import signal
import sys

lazy from klados.cli.commands import app
lazy from klados.core.summary import escape_control_characters
lazy from klados.errors import InputError


def main() -> None:
    gc.set_threshold(1_000_000)  # imports allocate many objects but no garbage cycles
    os.environ["MPLBACKEND"] = "agg"
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # SystemExit removes the staged files
    try:
        app()
    except InputError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
    except MemoryError:
        _exit_with_error("There is not enough memory for this table. Use fewer rows or columns.")
    finally:
        gc.freeze()  # skips the collection of all live objects at exit


def _exit_with_error(message: str) -> None:
    print(f"klados: {escape_control_characters(message)}", file=sys.stderr)
    sys.exit(1)
