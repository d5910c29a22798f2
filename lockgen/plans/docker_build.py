"""Building a Dockerfile: the last stage, and the stages that it draws on."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial

from lockgen.model.errors import BadInput
from lockgen.plans.dispatch import Dispatcher
from lockgen.plans.read.dockerfile import Instruction, Stage, read_stages
from lockgen.plans.replay.image_constraints import lay_constraints
from lockgen.plans.replay.machine import SYSTEM, SimulatedMachine
from lockgen.plans.shell.interpreter import Interpreter
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.scripts import SHELLS
from lockgen.plans.shell.simple import call
from lockgen.plans.shell.state import ShellState
from lockgen.plans.words import Command, Place, Text, Word, copied, shown
from lockgen.plans.workspace import HOME, Clone, Download, Mark, PlanWorkspace, absolute, url_filename

_REFERENCE = re.compile(r"([\w.-]+(:\d+)?/)*\w[\w.-]*(:\w[\w.-]*(?<!-))?(@\S+)?")
_HOLDS_SYSTEM_PACKAGES = re.compile(
    r"(site|dist)-packages$|^/(usr(/local)?(/lib(/python[\d.]+)?)?)?$|/\.local$|conda\d?$"
)


@dataclass
class _Built:
    world: SimulatedMachine
    env: dict[str, str] = field(default_factory=dict)
    args: dict[str, str] = field(default_factory=dict)
    cwd: str = "/"
    shell: list[str] = field(default_factory=lambda: ["/bin/sh", "-c"])

    def process(self, place: Place) -> Shell:
        world, state = self.world, ShellState.starting(self.cwd, self.args | self.env, inherits=False)
        script = Text("", place, exact=False)
        return Interpreter(state, world.workspace, world.log, world.facts, Dispatcher(world), script)

    def expand(self, raw: str, place: Place) -> str:
        """Docker expands variables, and nothing else."""
        return self.process(place).expander(0).text(re.sub(r"(?<!\\)(\$\(|`|^~)", r"\\\1", raw))


class DockerBuild:
    def __init__(self, host: SimulatedMachine, text: Text, context: str, build_args: Mapping[str, str]) -> None:
        self._host, self._context, self._given = host, context, build_args
        preamble, self._stages = read_stages(text)
        arch = {"x86_64": "amd64", "aarch64": "arm64"}[host.target.platform.arch]
        platform = {"TARGETARCH": arch, "TARGETPLATFORM": f"linux/{arch}", "TARGETOS": "linux", "BUILDARCH": arch}
        self._global = _Built(host, args=platform)
        self._built: dict[int, _Built] = {}
        for instruction in preamble:
            self._arg(self._global, instruction)

    def run(self, stage: str | None = None) -> SimulatedMachine:
        index = self._find(stage, len(self._stages)) if stage else len(self._stages) - 1
        if index is None:
            raise BadInput(f"there is no stage {stage}", file=self._stages[0].start.body.place.file)
        world = self._stage(index).world
        # An install that fails in a stage that is drawn on ends the whole build.
        for built in self._built.values():
            for failure in [failure for each in built.world.environments.values() for failure in each.failures]:
                if not any(failure in each.failures for each in world.environments.values()):
                    world.at(SYSTEM).failures.append(failure)
        return world

    def _find(self, name: str, before: int) -> int | None:
        return next((i for i, stage in enumerate(self._stages[:before]) if name.lower() in (stage.name, str(i))), None)

    def _stage(self, index: int) -> _Built:
        if index not in self._built:
            built = self._start(self._stages[index], index)
            for instruction in self._stages[index].instructions:
                self._apply(built, instruction, index)
            self._built[index] = built
        return self._built[index]

    def _start(self, stage: Stage, index: int) -> _Built:
        place = stage.start.body.place
        reference = self._global.expand(stage.start.words[0], place)
        workspace = PlanWorkspace(self._host.workspace.disk, on_host=False)
        if (earlier := self._find(reference, index)) is not None:
            parent = self._stage(earlier)
            workspace.copy(parent.world.workspace, "/", "/")
            return _Built(parent.world.copy(workspace), dict(parent.env), dict(parent.args), parent.cwd, parent.shell)
        world = self._host.copy(workspace)
        reference = self._host.setting.given.base or reference
        if not _REFERENCE.fullmatch(reference):
            message = f"the image {shown(stage.start.words[0])} depends on an argument that was not given"
            world.log.cannot_read(message, place, "give it with --build-arg NAME=VALUE")
        world.start_from(shown(reference))
        image = world.session.catalogue.images.find(shown(reference))
        env = {**image.env, **lay_constraints(world, image)} if image else {}
        return _Built(world, env, cwd="/workspace" if image else "/")

    def _apply(self, built: _Built, instruction: Instruction, index: int) -> None:
        place, words = instruction.body.place, instruction.words
        match instruction.keyword:
            case "ARG":
                self._arg(built, instruction)
            case "ENV" if words and "=" not in words[0]:
                built.env[words[0]] = built.expand(" ".join(words[1:]), place)
            case "ENV":
                built.env |= {word.partition("=")[0]: built.expand(word.partition("=")[2], place) for word in words}
            case "WORKDIR":
                built.cwd = absolute(built.cwd, built.expand(instruction.joined, place))
                if not built.world.workspace.exists(built.cwd):
                    built.world.workspace.put(built.cwd, Mark.FOLDER)
            case "SHELL":
                built.shell = _json_form(instruction) or built.shell
            case "COPY" | "ADD":
                self._copy(built, instruction, index)
            case "RUN":
                self._run(built, instruction, index)

    def _arg(self, built: _Built, instruction: Instruction) -> None:
        for word in instruction.words:
            name, equals, default = word.partition("=")
            inherited = built.expand(default, instruction.body.place) if equals else self._global.args.get(name)
            if (value := self._given.get(name, inherited)) is not None:
                built.args[name] = value

    def _origin(self, built: _Built, name: str | None, index: int, place: Place) -> SimulatedMachine | None:
        """Where COPY and mounts take files from. None for an image."""
        if name is None:
            return self._host
        earlier = self._find(built.expand(name, place), index)
        return None if earlier is None else self._stage(earlier).world

    def _copy(self, built: _Built, instruction: Instruction, index: int) -> None:
        place, workspace = instruction.body.place, built.world.workspace
        *sources, destination = [built.expand(w, place) for w in _json_form(instruction) or instruction.words] or [""]
        target = absolute(built.cwd, destination)
        into = destination.endswith(("/", ".")) or len(sources) > 1 or workspace.is_folder(target)
        origin = self._origin(built, dict(instruction.flags).get("from"), index, place)
        if "cuda" in target:
            built.world.nvcc, built.world.lacks_nvcc = None, False
            built.world.system_cuda = replace(built.world.system_cuda, may_have_more=True)
        for source in sources:
            if source.startswith("<<") and instruction.documents:
                workspace.put(target, instruction.documents[0])
            elif "://" in source:
                url, _, ref = source.partition("#")
                if url.endswith(".git"):
                    workspace.put(target, Clone(url, ref or None))
                else:
                    workspace.put(absolute(target, url_filename(source)) if into else target, Download(source))
            elif origin is None:
                workspace.put(absolute(target, posixpath.basename(source)) if into else target, Mark.OPAQUE)
            else:
                root = self._context if origin is self._host else "/"
                inside = absolute("/", source).lstrip("/")
                for match in origin.workspace.glob(root, inside) or [inside]:
                    path = absolute(root, match)
                    is_file = not origin.workspace.is_folder(path) and origin.workspace.find(path) is not None
                    copy = absolute(target, posixpath.basename(path)) if is_file and into else target
                    workspace.copy(origin.workspace, path, copy)
                    if origin is not self._host:
                        _copy_environments(origin, built.world, path, target)

    def _run(self, built: _Built, instruction: Instruction, index: int) -> None:
        body, place = instruction.body, instruction.body.place
        for flag, value in instruction.flags:
            mount = dict(part.partition("=")[::2] for part in built.expand(value, place).split(","))
            if flag == "mount" and mount.get("type", "bind") == "bind":
                target = absolute(built.cwd, mount.get("target") or mount.get("dst") or mount.get("destination") or ".")
                if origin := self._origin(built, mount.get("from"), index, place):
                    source = (mount.get("source") or mount.get("src") or ".").lstrip("/")
                    path = absolute(self._context if origin is self._host else "/", source)
                    built.world.workspace.copy(origin.workspace, path, target)
        if instruction.documents and re.match(r"\s*<<\S+\s*\n", body.content):
            body = instruction.documents[0]
        elif instruction.documents:
            # tree-sitter wants the command before its here-document.
            body = replace(body, content=re.sub(r"^\s*(<<\S+) +(.+)", r"\2 \1", body.content, count=1))
        shell, exec_form = built.process(place), _json_form(instruction)
        if exec_form is None and posixpath.basename(built.shell[0]) in SHELLS:
            profile = built.world.workspace.read(f"{HOME}/.bashrc")
            if profile and any(re.fullmatch(r"--login|-\w*[li]\w*", flag) for flag in built.shell):
                shell.apart(partial(shell.run, profile), shell.state)
            shell.step(partial(shell.run, body), shell.state)
            return
        rows = [body.content.count("\n", 0, max(body.content.find(f'"{text}"'), 0)) for text in exec_form or ()]
        words = tuple(Word(text, body.place_of(row), text) for text, row in zip(exec_form or (), rows, strict=True))
        words = words or tuple(Word(text, place, text) for text in [*built.shell, body.content])
        shell.script = Text("", place, exact=exec_form is None)
        command = Command(words, shell.state.environment, built.cwd, None, instruction.joined, place, fatal=True)
        shell.step(partial(call, shell, command), shell.state)


def _json_form(instruction: Instruction) -> list[str] | None:
    try:
        words = json.loads(instruction.joined)
    except (ValueError, RecursionError):
        return None
    return words if isinstance(words, list) and words and all(isinstance(word, str) for word in words) else None


def _copy_environments(origin: SimulatedMachine, world: SimulatedMachine, source: str, target: str) -> None:
    single = re.search(r"(?:site|dist)-packages/([^/]+)$", source)
    for key, environment in origin.environments.items():
        if key == SYSTEM and single:
            for name, installed in environment.packages.items():
                if installed.step and fnmatchcase(name.replace("-", "_"), single[1]):
                    world.at(SYSTEM).put(name, installed, installed.step)
        elif key == SYSTEM and _HOLDS_SYSTEM_PACKAGES.search(source):
            system = world.at(SYSTEM)
            merged = world.environments[SYSTEM] = copied(environment)
            merged.packages = system.packages | merged.packages
        elif key == origin.key(source) != SYSTEM:
            world.environments[world.key(target)] = copied(environment)
        elif key.startswith(source.rstrip("/") + "/"):
            world.environments[absolute(target, key.removeprefix(source).lstrip("/"))] = copied(environment)
        elif key.startswith("/conda") and re.search(r"conda|forge|mamba", source) and "/envs/" not in source:
            world.environments[key] = copied(environment)
