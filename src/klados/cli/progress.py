"""A progress bar on stderr, drawn only if stderr is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

lazy from rich.console import Console
lazy from rich.progress import Progress

from klados.runtime.jobs import COMPILING_STAGE, progress


@contextmanager
def show_progress() -> Iterator[None]:
    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.enter_context(progress(_ProgressBar(stack)))
        yield


class _ProgressBar:
    """A progress callback. It starts the display on its first call, so that short commands never import Rich."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack, self.lock, self.has_reported_compilation = stack, Lock(), False
        self.display: Progress | None = None
        self.stage = ""

    def __call__(self, stage: str, fraction: float | None) -> None:
        with self.lock:
            if self.display is None:
                self.display = self.stack.enter_context(
                    Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                )
            if stage == COMPILING_STAGE:
                if not self.has_reported_compilation:
                    self.display.console.print(
                        f"{stage} for a job of this kind and size. Later ones start at once.", highlight=False
                    )
                self.has_reported_compilation = True
                return
            if stage != self.stage:
                for task in self.display.task_ids:
                    self.display.remove_task(task)
                self.stage, self.task = stage, self.display.add_task(stage, total=None if fraction is None else 1)
            self.display.update(self.task, completed=fraction)
