"""Calls a project's build backend, and follows its compilers."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, BuildBackendWarning, HookMissing

from lockgen.install.build.failure import build_failure
from lockgen.install.build.supervisor import run_supervised
from lockgen.install.build.workspace import Workspace
from lockgen.model.errors import Undecided
from lockgen.model.origin import is_editable
from lockgen.model.problem import Code, Problem
from lockgen.model.progress import Advance, Progress
from lockgen.projects.build_system import read_build_system

_NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] ")


def run_backend(workspace: Workspace, project: Path, variables: Mapping[str, str], guard: Path) -> Path:
    """Build the wheel, which is left in the workspace."""
    name, log = workspace.name, workspace.log
    output = Path(variables["TMPDIR"])
    system = read_build_system(project)
    log.write_bytes(b"")
    with _FileCounter(workspace.session.progress, name) as counter, warnings.catch_warnings():
        warnings.simplefilter("ignore", BuildBackendWarning)

        def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            status = run_supervised(cmd, project, {**variables, **(extra_environ or {})}, log, guard, counter.read)
            if status:
                raise Undecided(build_failure(name, log, status))

        try:
            hooks = BuildBackendHookCaller(
                str(project), system["build-backend"], system.get("backend-path"), runner, str(workspace.python)
            )
            editable = is_editable(workspace.resolution.recipes[name].source.origin)
            return output / (hooks.build_editable if editable else hooks.build_wheel)(str(output))
        except BackendUnavailable as error:
            log.write_text(error.traceback or str(error), encoding="utf-8")
            raise Undecided(build_failure(name, log, 1)) from error
        except HookMissing as error:
            message = f"the build backend of {name} cannot make an editable install"
            fix = "drop the -e in env.toml"
            raise Undecided(Problem.plain(Code.BUILD_FAILED, message, package=name, fix=fix)) from error


class _FileCounter(ExitStack):
    """A spinner until ninja says how many files there are, then a bar for each run of ninja."""

    def __init__(self, progress: Progress, name: str) -> None:
        super().__init__()
        self._progress, self._name = progress, name
        self._done = self._total = 0
        self._advance: Advance = self.enter_context(progress.task(f"Building {name}"))

    def read(self, line: str) -> None:
        if not (step := _NINJA_STEP.match(line)):
            return
        done, total = int(step[1]), int(step[2])
        if total != self._total or done < self._done:
            self.close()
            self._advance = self.enter_context(self._progress.task(f"Compiling {self._name}", total))
            self._done, self._total = 0, total
        self._advance(done - self._done)
        self._done = done
        self._progress.debug(f"{self._name}: {done} of {total} files")
