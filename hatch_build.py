"""The build hook that runs `klados compile`, and adds the compiled kernels to the wheel.

The wheel keeps the tag py3-none-any, since it works anywhere: a cache entry is keyed by CPU, Python and Numba version,
and any other configuration ignores it. A failed compilation only logs a warning. KLADOS_PRECOMPILE=0 skips it.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

IS_ENABLED = os.environ.get("KLADOS_PRECOMPILE") != "0"
PRECOMPILED_DIRECTORY = "klados/runtime/precompiled"  # which `runtime.cache` reads
TIMEOUT_SECONDS = 600


class PrecompilationHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """Return the run-time dependencies, which an isolated build environment needs in order to run Klados."""
        return self.metadata.core.dependencies if IS_ENABLED else []

    def initialize(self, version: str, build_data: dict) -> None:
        self.output_directory = TemporaryDirectory(ignore_cleanup_errors=True)
        if not IS_ENABLED:
            return
        if version == "editable":  # the source tree's own cache is used at run time
            self.compile_kernels({})
            return
        self.compile_kernels({"NUMBA_CACHE_DIR": self.output_directory.name})
        for path in Path(self.output_directory.name).glob("*/*.nbc"):
            build_data["force_include"][str(path)] = f"{PRECOMPILED_DIRECTORY}/{path.parent.name}/{path.name}"

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self.output_directory.cleanup()

    def compile_kernels(self, variables: dict[str, str]) -> None:
        """Run `klados compile` from the source tree, with the environment `variables` added."""
        # pip's build isolation depends on the inherited PYTHONPATH.
        import_paths = filter(None, [str(Path(self.root, "src")), os.environ.get("PYTHONPATH")])
        environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(import_paths)}
        try:
            run_with_timeout([sys.executable, "-m", "klados", "compile"], environment)
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"Precompilation failed, so kernels will be compiled on first use. {error}")


def run_with_timeout(command: list[str], environment: dict[str, str]) -> None:
    """Like `subprocess.run` with `check=True`, but a timeout sends SIGTERM, so that `command` can stop its workers."""
    with subprocess.Popen(command, env=environment) as process:
        try:
            if exit_code := process.wait(TIMEOUT_SECONDS):
                raise subprocess.CalledProcessError(exit_code, command)
        finally:
            process.terminate()
