"""A plan on disk, and its replays: one for each path through its undecided conditions."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from lockgen.lockfiles.contents import Parts
from lockgen.model.errors import BadInput
from lockgen.plans import limits
from lockgen.plans.choices import Choices, StartOver
from lockgen.plans.read.kinds import Kind, is_project_file, kind_of, repository_names
from lockgen.plans.replay.image_constraints import lay_constraints
from lockgen.plans.replay.machine import ReplaySetting, SimulatedMachine
from lockgen.plans.replay_log import ReplayLog
from lockgen.plans.words import Place, Text
from lockgen.plans.workspace import Disk, PlanWorkspace, repository_root
from lockgen.scan.machine import TargetHints, complete_target, local_glibc, local_python
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.plans.managed import Amendments

_USUAL_PYTHONS = [Version(f"3.{minor}") for minor in range(12, 6, -1)]


@dataclass(frozen=True)
class PlanOptions:
    hints: TargetHints = field(default_factory=TargetHints)
    as_of: datetime | None = None
    cwd: Path | None = None
    """Where the plan runs, or a Dockerfile's context. By default the file's folder."""
    build_args: Mapping[str, str] = field(default_factory=dict)
    """A Dockerfile's arguments, a Makefile's variables or a script's environment."""
    make_target: str | None = None
    """Or a Dockerfile's stage."""
    args: tuple[str, ...] = ()
    import_check: bool = True
    parts: Parts = field(default_factory=Parts)
    """Of a project that is checked by itself."""


class Plan:
    def __init__(self, session: Session, path: Path, options: PlanOptions, kind: Kind | None = None) -> None:
        if not path.is_file():
            raise BadInput(f"{path} is not a file" if path.exists() else f"{path} does not exist")
        folder = Path(os.path.abspath(path)).parent
        cwd = Path(os.path.abspath(options.cwd)) if options.cwd else folder
        if not cwd.is_dir():
            raise BadInput(f"{options.cwd} is not a folder")
        self.options, self.cwd = options, cwd
        self.disk = Disk(path, _roots(folder, cwd), cwd)
        # A lock may be far larger than a plan, and is never quoted.
        self.text = Text("", Place(str(path), 1)) if is_project_file(path) else self.disk.read(path)
        self.kind: Kind = kind or ("project" if is_project_file(path) else kind_of(path, self.text.content))
        if self.kind != "project" and options.parts != Parts():
            message = "--extra, --group and --environment are for a lock file or a pyproject.toml"
            raise BadInput(message, fix="give them to the plan's own commands", file=path)
        self.disk.own_names = repository_names(cwd, self.text.content if self.kind == "readme" else "")
        self.setting, self.assumptions = self._setting(session)

    def _setting(self, session: Session) -> tuple[ReplaySetting, list[str]]:
        given, guess = self.options.hints, None
        tags = set(re.findall(r"-cp3(\d\d?)-cp3|conda3-py3(\d\d?)_", self.text.content, re.ASCII))
        python = given.python or (Version(f"3.{''.join(tags.pop())}") if len(tags) == 1 else None)
        if python is None:
            python = local_python()
            guess = f"Python {python}, as on this machine (--python)."
        in_image = self.kind == "dockerfile" or given.base is not None
        if in_image and given.platform and not given.platform.is_linux:
            raise BadInput("an image is Linux, even on a Mac", fix="pass --platform linux-aarch64")
        hints = replace(given, python=python, base=None, glibc=given.glibc or (local_glibc() if in_image else None))
        machine, assumptions = complete_target(hints, session.catalogue)
        machine = replace(machine, glibc=given.glibc) if in_image else machine
        return ReplaySetting(session, given, machine, guess, self.options.as_of, self.options.import_check), assumptions

    def replays(self, edits: Mapping[str, str] | None = None, then: str = "") -> list[SimulatedMachine]:
        """`edits` replace the contents of files, and `then` is a script to run afterwards."""
        choices = Choices()
        prefix: list[int] | None = []
        replays: list[SimulatedMachine] = []
        while prefix is not None:
            choices.begin(prefix)
            try:
                world = self._replay(choices, edits or {}, then)
            except StartOver:
                prefix, replays = [], []
                continue
            world.log.path = choices.made
            replays.append(world)
            prefix = choices.next_prefix()
            if prefix is not None and len(replays) >= limits.PATHS:
                message = f"more than {limits.PATHS} paths through the plan depend on conditions that cannot be decided"
                for replay in replays:
                    replay.log.cannot_read(message, choices.made[0].place)
                break
        # A path on which the plan itself gives up is a guard, and says nothing unless there is no other.
        return [replay for replay in replays if replay.log.stop is None] or replays

    def replays_with(self, amendments: Mapping[str, "Amendments"]) -> list[SimulatedMachine]:
        """As if those projects had been changed and locked beforehand."""
        setting, self.setting = self.setting, replace(self.setting, amendments=amendments)
        try:
            return self.replays()
        finally:
            self.setting = setting

    def first_replays(self) -> list[SimulatedMachine]:
        """Where nothing names a Python and this machine's does not fit the plan, takes the newest that does."""
        replays, first = self.replays(), self.setting
        if not (first.python_guess and any(replay.log.doubts_python for replay in replays)):
            return replays
        for python in (each for each in _USUAL_PYTHONS if each != first.machine.python):
            guess = f"Python {python}, since this machine's {first.machine.python} does not fit the plan (--python)."
            self.setting = replace(first, machine=replace(first.machine, python=python), python_guess=guess)
            others = self.replays()
            if not any(replay.log.doubts_python for replay in others):
                return others
        self.setting = first
        return replays

    def _replay(self, choices: Choices, edits: Mapping[str, str], then: str) -> SimulatedMachine:
        disk = replace(self.disk, edits={**self.disk.edits, **edits})
        world = SimulatedMachine(self.setting, ReplayLog(choices), PlanWorkspace(disk), self.setting.machine)
        options, variables = self.options, dict(self.options.build_args)
        if (base := options.hints.base) and self.kind != "dockerfile":
            world.start_from(base)
            variables = lay_constraints(world, world.session.catalogue.images.find(base)) | variables
        # Each loads only its own code: the shell's would be a sixth of the time that a lock's check takes.
        if self.kind == "project":
            from lockgen.plans.syncing.alone import install_alone

            return install_alone(world, self.text.place, options.parts)
        from lockgen.plans.running import PlanRun

        run = PlanRun(self.kind, str(self.cwd), options.build_args, options.make_target, options.args)
        return run.replay(world, disk.read(disk.plan), variables, then)


def _roots(folder: Path, cwd: Path) -> tuple[Path, ...]:
    """The repository or, outside one, two folders up from the plan."""
    folder = folder.resolve()
    above = [each for each in (folder, *folder.parents[:2]) if len(each.parts) > 2 and each != Path.home()]
    return repository_root(folder) or (above or [folder])[-1], cwd.resolve()
