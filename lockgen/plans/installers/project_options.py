"""The command lines of uv's, Poetry's, PDM's and pixi's project commands."""

import re
from collections import defaultdict
from collections.abc import Iterator

from lockgen.lockfiles.contents import Parts, ProjectTool, normalised
from lockgen.plans.read.pip_options import Option, configured_options
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Command, Word, is_known, shown

_WITH_VALUE: dict[ProjectTool, str] = {
    "uv": """allow-insecure-host bounds branch build-backend cache-dir color config-file config-setting
        config-settings-package constraints default-index description directory env-file exclude-newer
        exclude-newer-package extra extra-index-url find-links fork-strategy format group index index-strategy index-url
        keyring-provider link-mode marker name no-binary-package no-build-isolation-package no-build-package
        no-emit-package no-extra no-group no-install-package no-sources-package only-group optional output-file
        output-format package prerelease preview-features project python python-platform python-preference
        refresh-package reinstall-package requirements resolution rev tag torch-backend upgrade-package vcs with
        with-editable with-requirements""",
    "poetry": """directory extra format group markers only-group output-file platform priority project python
        source with without""",
    "pdm": "config format group lockfile output-file project python skip venv without",
    "pixi": "color concurrent-downloads concurrent-solves environment feature index manifest-path platform skip",
}
_SPELLINGS: dict[ProjectTool, dict[str, str]] = {
    "uv": {"-p": "python", "-r": "requirements", "-c": "constraints", "-U": "upgrade", "-P": "upgrade-package"}
    | {"-i": "index-url", "-f": "find-links", "-C": "config-setting", "-w": "with", "-o": "output-file"}
    | {"-m": "module", "-n": "no-cache", "--requirement": "requirements", "--constraint": "constraints"},
    "poetry": {"-E": "extra", "--extras": "extra", "-G": "group", "-C": "directory", "-P": "project", "-D": "dev"}
    | {"--only": "only-group", "-f": "format", "-o": "output-file", "--output": "output-file", "-p": "priority"},
    "pdm": {"-G": "group", "--with": "group", "-p": "project", "-L": "lockfile", "-d": "dev", "--production": "prod"}
    | {"-f": "format", "-o": "output-file", "--output": "output-file", "-k": "skip"},
    "pixi": {"-e": "environment", "-f": "feature", "-p": "platform", "-a": "all", "-m": "manifest-path"},
}
_AS_IN_UV_PIP = {
    **{name: name for name in ("index-url", "find-links", "extra-index-url", "prerelease", "index-strategy")},
    **{
        name: name
        for name in ("no-build-isolation", "no-build-isolation-package", "reinstall-package", "torch-backend")
    },
    "index": "extra-index-url",
    "default-index": "index-url",
    "reinstall": "force-reinstall",
    "no-isolation": "no-build-isolation",
    "no-cache": "no-cache-dir",
}
_UNMODELLED = ("resolution", "no-sources", "no-sources-package", "exclude-newer", "python-platform", "lockfile")


class ProjectCommandLine:
    def __init__(self, tool: ProjectTool, command: Command) -> None:
        self.tool, self.command, self.verb = tool, command, ""
        self.options: defaultdict[str, list[Word]] = defaultdict(list)
        self.operands: list[Word] = []
        """After `run`, the whole command to be run."""
        words, with_value = iter(command.words[1:]), _WITH_VALUE[tool].split()
        for word in words:
            if word.text == "--" or (self.verb == "run" and not word.text.startswith("-")):
                self.operands += [*([] if word.text == "--" else [word]), *words]
            elif not word.text.startswith("-"):
                self.operands += [word] if self.verb else []
                self.verb = self.verb or word.text
            else:
                for name, value in self._named(word.text, with_value):
                    given = (
                        word.saying(value) if value else next(words, word.saying("")) if name in with_value else word
                    )
                    self.options[name].append(given)

    def _named(self, text: str, with_value: list[str]) -> Iterator[tuple[str, str]]:
        spellings = _SPELLINGS[self.tool]
        if text.startswith("--"):
            name, _, value = text.partition("=")
            yield spellings.get(name, name[2:]), value
            return
        for index, letter in enumerate(text[1:], 2):
            name = spellings.get(f"-{letter}", letter)
            yield name, text[index:].removeprefix("=") if name in with_value else ""
            if name in with_value:
                return

    def has(self, *names: str) -> bool:
        """On the command line, or in uv's variable of that name."""
        variables = (self.command.env.get(f"UV_{name}".upper().replace("-", "_"), "") for name in names)
        is_set = self.tool == "uv" and any(value.lower() in ("1", "true", "yes", "on") for value in variables)
        return is_set or any(self.options.get(name) for name in names)

    def last(self, *names: str) -> str | None:
        return next((self.options[name][-1].text for name in names if self.options.get(name)), None)

    def names(self, *options: str) -> tuple[str, ...]:
        words = [word for option in options for word in self.options.get(option, ())]
        if unknown := next((word for word in words if not is_known(word.text)), None):
            fix = "give variables with --build-arg NAME=VALUE, and arguments after --"
            raise Unreadable(f"what {shown(unknown.raw or unknown.text)} stands for is not known", unknown.place, fix)
        return normalised(name for word in words for name in re.split(r"[\s,]+", word.text) if name)

    def refuse_unmodelled(self) -> None:
        if name := next((name for name in _UNMODELLED if self.last(name) not in (None, "highest")), None):
            raise Unreadable(f"--{name} is not modelled", self.command.place)

    @property
    def parts(self) -> Parts:
        is_adding = self.verb in ("add", "remove")
        only = self.names("only-group") + ("dev",) * self.has("only-dev")
        groups = self.names("group", *["with"] * (self.tool == "poetry")) + only
        every = ":all" in groups
        return Parts(
            extras=() if is_adding else self.names("extra"),
            groups=() if is_adding else tuple(name for name in groups if name not in (":all", "main", "default")),
            environment=self.last("environment") or self.command.env.get("PIXI_ENVIRONMENT_NAME")
            if self.tool == "pixi"
            else None,
            all_extras=self.has("all-extras") or every,
            all_groups=self.has("all-groups"),
            default_groups=not (
                only or self.has("no-default-groups", "prod", "only-root") or (self.tool != "uv" and self.has("no-dev"))
            ),
            main=(not only or "main" in only) and not self.has("no-default", "only-root"),
            without_extras=self.names("no-extra"),
            without_groups=self.names("no-group", "without") + ("dev",) * self.has("no-dev"),
            members=self.names("package"),
            all_members=self.has("all-packages"),
        )

    @property
    def pip_options(self) -> tuple[Option, ...]:
        """Those that mean the same to `uv pip install`."""
        at, env = self.command.words[0], self.command.env
        found = [(_AS_IN_UV_PIP[n], word) for n, words in self.options.items() if n in _AS_IN_UV_PIP for word in words]
        found += [
            each
            for each in configured_options(env, {}, "uv", at)
            if each[0] in _AS_IN_UV_PIP.values() and self.tool == "uv"
        ]
        # uv's indexes may be given as NAME=URL.
        return tuple((name, word.saying(re.sub(r"^[\w.-]+=", "", word.text))) for name, word in found)
