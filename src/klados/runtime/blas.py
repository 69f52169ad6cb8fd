"""Matrix products inside a `Job`. The job's threads already use every core, so BLAS must not start more."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

lazy from threadpoolctl import ThreadpoolController

from klados.runtime.jobs import MAX_SMALL_JOB_SIZE

# The limit is process-wide, so the first caller sets it and the last one removes it.
_lock = threading.Lock()
_limit = ExitStack()
_caller_count = 0


@lru_cache(maxsize=1)
def _get_limit_function(module_count: int) -> Callable[..., ExitStack]:
    """Find the loaded BLAS libraries, again whenever `module_count` shows that an import may have added one."""
    limit: Callable[..., ExitStack] = ThreadpoolController().limit
    return limit


@contextmanager
def limit_blas_threads(job_size: float) -> Iterator[None]:
    """Limit BLAS to the calling thread, if a job of `job_size` starts worker threads."""
    global _caller_count
    if job_size <= MAX_SMALL_JOB_SIZE:
        yield
        return
    with _lock:
        if not _caller_count:
            _limit.enter_context(_get_limit_function(len(sys.modules))(limits=1, user_api="blas"))
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _limit.close()
