"""uv's project commands, Poetry, PDM and pixi."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from lockgen.lockfiles.contents import LockEntry, ProjectTool, Stated, normalised
from lockgen.model.errors import BadInput
from lockgen.model.markers import parse_requirement
from lockgen.model.origin import Git, Local, Url
from lockgen.plans.installers.project_options import ProjectCommandLine
from lockgen.plans.installers.venvs import activate
from lockgen.plans.managed import Amendments, ManagedProject, SyncRequest
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.origins import Origins
from lockgen.plans.replay_log import GIVE_CWD, Unreadable
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.simple import call
from lockgen.plans.syncing.environments import environment_at, prefix_of
from lockgen.plans.syncing.finding import find_project, workspace_of
from lockgen.plans.syncing.sync import sync
from lockgen.plans.words import DONE, FAILED, UNKNOWN_OUTPUT, Command, Reply, Text, Word, is_known, shown
from lockgen.plans.workspace import absolute
from lockgen.projects.poetry import poetry_requirement

_SYNCING: dict[ProjectTool, tuple[str, ...]] = {
    "uv": ("sync",),
    "poetry": ("install", "sync"),
    "pdm": ("install", "sync"),
    "pixi": ("install", "i", "reinstall", "shell", "shell-hook"),
}
_CHANGING = ("add", "remove", "lock", "update")


def project_tool(world: SimulatedMachine, shell: Shell, command: Command, tool: ProjectTool) -> Reply | None:
    """None for a use that installs nothing."""
    line = ProjectCommandLine(tool, command)
    if line.has("help", "h", "dry-run", "check", "script"):
        return None
    steps, texts = _ProjectSteps(world, shell, line), [word.text for word in line.operands]
    try:
        if line.verb == "run":
            return steps.run()
        if line.verb in (*_SYNCING[tool], *_CHANGING):
            return steps.change()
        if line.verb == "config" and len(texts) > 1:
            world.tool_config[f"{tool} {texts[0]}"] = texts[1]
        elif line.verb == "source" and texts[:1] == ["add"] and len(texts) > 2:
            world.tool_config[f"{tool} source {texts[1]}"] = texts[2]
        elif line.verb == "export" and tool != "pixi":
            return steps.export()
        elif line.verb == "python" and texts[:1] == ["pin"] and texts[1:]:
            world.workspace.put(absolute(command.cwd, ".python-version"), Text(texts[1], command.place))
        elif line.verb == "init" and tool == "uv":
            steps.init()
        elif (line.verb in ("env", "venv") and texts[:1] in (["use"], ["info"], ["activate"])) or line.verb == "shell":
            return steps.locate(texts)
        elif not is_known(line.verb):
            raise Unreadable(f"what {tool} is asked to do is known only by running the plan", command.place)
    except BadInput as error:
        # The plan's own mistake, such as an extra that the project lacks.
        if error.problems[0].line is not None or error.problems[0].file is None:
            raise
        raise Unreadable(error.problems[0].cause, command.place, *error.problems[0].fixes) from None
    return None


def _pinned(entry: LockEntry) -> Iterator[str]:
    match entry.artifact.origin if entry.artifact else None:
        case Local(path):
            yield path if path.startswith((".", "/")) else f"./{path}"
        case Git(url, commit, subdirectory):
            yield (
                f"{entry.name} @ git+{url}"
                + f"@{commit}" * bool(commit)
                + f"#subdirectory={subdirectory}" * bool(subdirectory)
            )
        case Url(url) if url and not entry.index:
            yield f"{entry.name} @ {url}"
        case _:
            yield from [f"--extra-index-url {entry.index}"] if entry.index and entry.version.local else ()
            yield f"{entry.name}=={entry.version}"


@dataclass
class _ProjectSteps:
    world: SimulatedMachine
    shell: Shell
    line: ProjectCommandLine

    @property
    def _cwd(self) -> str:
        return absolute(self.line.command.cwd, self.line.last("directory") or ".")

    def _find(self) -> SyncRequest | None:
        line, place = self.line, self.line.command.place
        named = line.last("project", "manifest-path") or line.command.env.get("UV_PROJECT") or "."
        project = find_project(self.world, line.tool, absolute(self._cwd, re.sub(r"[^/]*\.toml$", "", named)), place)
        if project is None or not (project.manifest and project.manifest.is_project):
            return None
        parts = line.parts
        if line.tool == "uv" and (root := workspace_of(self.world, project, place)):
            parts = replace(parts, members=parts.members or (project.manifest.name or "",))
            project = root
        is_sync = line.verb == "sync"
        return SyncRequest(
            project,
            line.command,
            parts,
            exact=line.has("exact", "sync", "clean") or (is_sync and line.tool != "pdm" and not line.has("inexact")),
            frozen=line.has("frozen", "as-is") or (is_sync and line.tool == "pdm"),
            locked=line.has("locked") or (line.tool == "poetry" and project.lock is not None),
            skipped=frozenset(line.names("no-install-package")),
            with_project=not line.has("no-install-project", "no-root", "no-self"),
            with_local=not line.has("no-install-workspace", "no-install-local", "no-directory"),
            options=line.pip_options,
        )

    def _required(self) -> SyncRequest:
        if request := self._find():
            return request
        raise Unreadable(f"there is no project here for {self.line.tool}", self.line.command.place, GIVE_CWD)

    def _environment(self, request: SyncRequest, python: str | None = None) -> tuple[str, PlanEnvironment]:
        line, project = self.line, request.project
        if line.tool == "uv":
            python = line.last("python") or line.command.env.get("UV_PYTHON")
        prefix = prefix_of(self.world, project, line.command, request.parts)
        return prefix, environment_at(self.world, prefix, project, request.parts, python)

    def change(self) -> Reply:
        world, line = self.world, self.line
        world.log.choices.need(*line.command.args)
        line.refuse_unmodelled()
        request = self._required()
        if line.verb in _SYNCING[line.tool] and line.operands:
            raise Unreadable(f"cannot tell what {shown(line.operands[0].text)} means here", line.operands[0].place)
        if line.verb in _CHANGING or line.has("upgrade", "upgrade-package"):
            request = self._amend(request)
        if line.verb == "lock" or line.has("no-sync", "lock", "no-install") or (line.verb == "add" and request.frozen):
            return UNKNOWN_OUTPUT
        names = [request.parts.environment]
        if line.tool == "pixi" and line.has("all") and request.project.manifest:
            names = [*request.project.manifest.environments]
        succeeded = True
        for each in (replace(request, parts=replace(request.parts, environment=name)) for name in names):
            prefix, environment = self._environment(each)
            succeeded &= sync(world, environment, each)
        if line.verb == "shell":
            activate(world, self.shell.state, prefix, "CONDA_PREFIX")
        if line.verb == "shell-hook":
            return Reply(0, f"conda activate {prefix}\n")
        return FAILED if line.command.tested and not succeeded else UNKNOWN_OUTPUT

    def _amend(self, request: SyncRequest) -> SyncRequest:
        line, path = self.line, request.project.path
        done = self.world.amendments.get(path, Amendments())
        named = frozenset(normalised(re.split(r"[^\w.-]", word.text)[0] for word in line.operands))
        if line.tool == "pixi" and line.verb != "lock" and not line.has("pypi"):
            raise Unreadable("which conda packages pixi would choose cannot be told", line.command.place)
        if line.verb == "add":
            added = self._added(request)
            indexes = tuple(each for each in request.options if "index" in each[0] or each[0] == "find-links")
            done = replace(done, added=(*done.added, *added), options=(*done.options, *indexes))
        elif line.verb == "remove":
            kept = tuple(each for each in done.added if each.requirement.name not in named)
            done = replace(done, added=kept, removed=done.removed | named)
        upgraded = {*(named if line.verb == "update" else ()), *line.names("upgrade-package")}
        if line.has("upgrade", "regenerate") or (line.verb == "update" and not named):
            done = replace(done, upgraded=None, versions={})
        elif upgraded and done.upgraded is not None:
            versions = {name: each for name, each in done.versions.items() if name not in upgraded}
            done = replace(done, upgraded=done.upgraded | upgraded, versions=versions)
        self.world.amendments[path] = done
        return request

    def _added(self, request: SyncRequest) -> list[Stated]:
        world, line, command = self.world, self.line, self.line.command
        pip = PipRequest(command, "uv", world.workspace, world.log, world.read_cloned)
        pip.add([*(("", word) for word in line.operands), *(("requirement", w) for w in line.options["requirements"])])
        group = next(iter(line.names("group")), "dev" if line.has("dev") else None)
        extra = next(iter(line.names("optional")), None) if line.tool == "uv" else None
        index = line.last("index") if line.tool == "pixi" else None
        if source := line.last("source"):
            declared = request.project.manifest.poetry_index({"source": source}) if request.project.manifest else None
            index = world.tool_config.get(f"poetry source {source}") or declared
        return [Stated(self._requirement(each.word, request), 1, extra, group, None, index) for each in pip.items]

    def _requirement(self, word: Word, request: SyncRequest) -> Requirement:
        line, text = self.line, word.text
        if line.tool == "poetry" and (
            own := re.fullmatch(r"([\w.-]+)(\[.*\])?(?:@|=(?!=))([\^~<>=\d*].*|latest)", text)
        ):
            table = {"version": own[3].replace("latest", "*"), "extras": re.findall(r"[\w.-]+", own[2] or "")}
            try:
                text = poetry_requirement(own[1], table)
            except ValueError:
                raise Unreadable(f"{shown(text)} is not a requirement", word.place) from None
        if ((parsed := parse_requirement(text)) and not text.endswith(".whl")) or (parsed and parsed.url):
            return parsed
        reference = line.last("rev", "tag", "branch")
        origins = Origins(self.world, self._environment(request)[1], line.command)
        if text.endswith(".whl"):
            name = text.rpartition("/")[2].partition("-")[0]
        elif "://" in text:
            text = re.sub(r"^(?=https?://(?!.*\.(zip|gz)$))", "git+", text) + f"@{reference}" * bool(reference)
            name = origins.repository(text, None, word).metadata.name
        else:
            found = find_project(self.world, "uv", absolute(line.command.cwd, text), word.place)
            is_there = found and found.path == absolute(line.command.cwd, text)
            name = found.manifest.name or "" if found and found.manifest and is_there else ""
        location = text if "://" in text else f"file:{absolute(line.command.cwd, text)}"
        if not (parsed := parse_requirement(f"{name} @ {location}")):
            raise Unreadable(f"{shown(word.raw or text)} is not a requirement", word.place)
        return parsed

    def run(self) -> Reply | None:
        world, line = self.world, self.line
        if not line.operands:
            return None
        request = None if line.has("no-project", "isolated") else self._find()
        if request is None and line.tool != "uv":
            # Whatever it runs, it installs nothing unless it is pixi or runs an installer.
            is_harmless = line.tool != "pixi" and not {"pip", "install"} & {word.text for word in line.operands}
            request = None if is_harmless else self._required()
        if line.has("with", "with-requirements", "with-editable"):
            world.log.assume(f"What --with adds for one command ({line.command.place}) is not checked.")
        prefix = None
        if request:
            prefix, environment = self._environment(request)
            if line.tool in ("uv", "pixi") and not line.has("no-sync", "no-install", "as-is"):
                line.refuse_unmodelled()
                world.log.choices.need(*(word.text for words in line.options.values() for word in words))
                if not sync(world, environment, request) and line.command.tested:
                    return FAILED
        return Reply(self.shell.apart(lambda: self._run_in(prefix, request.project if request else None)))

    def _run_in(self, prefix: str | None, project: ManagedProject | None) -> int | None:
        shell, line, words = self.shell, self.line, self.line.operands
        shell.state.variables |= {**line.command.env, "PWD": self._cwd}
        shell.state.exported |= line.command.env.keys()
        if prefix and prefix.startswith("/"):
            activate(self.world, shell.state, prefix, "CONDA_PREFIX" if line.tool == "pixi" else "VIRTUAL_ENV")
        if project and project.manifest and (task := project.manifest.task(line.tool, words[0].text)):
            shell.state.variables["PWD"] = project.path
            return shell.run(Text(task, line.command.place, exact=False))
        if line.has("module") or words[0].text.endswith(".py"):
            words = [words[0].saying("python"), *[words[0].saying("-m")] * line.has("module"), *words]
        return call(shell, replace(line.command, words=tuple(words), env=shell.state.environment, cwd=self._cwd))

    def export(self) -> Reply | None:
        """The lock's pins, for pip. None where there is more to it than that."""
        world, line, request = self.world, self.line, self._find()
        if not (request and request.project.lock) or request.project.path in world.amendments:
            return None
        if "pylock" in f"{line.last('format')} {line.last('output-file')}":
            return None
        # Poetry exports no group unless asked.
        parts = replace(request.parts, default_groups=False) if line.tool == "poetry" else request.parts
        target = world.peek("python", line.command).target
        entries = request.project.lock.contents(world.session, target, parts).entries.values()
        own = request.project.manifest.name if request.project.manifest else None
        kept = (each for each in entries if not (each.name == own and line.has("no-emit-project", "no-emit-workspace")))
        text = "".join(f"{each}\n" for each in dict.fromkeys(text for each in kept for text in _pinned(each)))
        if file := line.last("output-file"):
            world.workspace.put(absolute(self._cwd, file), Text(text, line.command.place, exact=False))
        return Reply(0, text)

    def init(self) -> None:
        line = self.line
        folder = absolute(self._cwd, line.operands[0].text if line.operands else ".")
        if self.world.workspace.find(path := absolute(folder, "pyproject.toml")) is None:
            self.world.workspace.put(path, Text('[project]\nname = "new-project"\n', line.command.place, exact=False))
            if python := line.last("python"):
                self.world.workspace.put(absolute(folder, ".python-version"), Text(python, line.command.place))

    def locate(self, texts: list[str]) -> Reply | None:
        """`poetry env use`, `poetry env info --path`, `poetry shell`, and the commands that print an activation."""
        if not (request := self._find()):
            return None
        prefix, _ = self._environment(request, texts[1] if texts[:1] == ["use"] and texts[1:] else None)
        if self.line.verb == "shell":
            return activate(self.world, self.shell.state, prefix, "VIRTUAL_ENV")
        return (
            DONE
            if texts[0] == "use"
            else Reply(0, f"{prefix}\n" if texts[0] == "info" else f"source {prefix}/bin/activate\n")
        )
