"""One `pip install` or `uv pip install`, with its requirements files read in."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from packaging.utils import canonicalize_name

from lockgen.plans import limits
from lockgen.plans.masking import masked
from lockgen.plans.read.pip_options import Option, parse_options
from lockgen.plans.read.requirements import requirement_lines, script_requirements
from lockgen.plans.replay_log import GIVE_CWD, ReplayLog, Unreadable
from lockgen.plans.words import UNSET, Command, Place, Text, Word, is_known, shown
from lockgen.plans.workspace import Clone, PlanWorkspace, absolute, submodule

Tool = Literal["pip", "uv"]
_FILES = {
    "requirement": "items",
    "requirements-from-script": "items",
    "constraint": "constraints",
    "overrides": "overrides",
    "build-constraint": "build_constraints",
}
_MUST_BE_KNOWN = ("", "editable", "index-url", "extra-index-url", "find-links", "python", "torch-backend", *_FILES)
_UNMODELLED = ("group", "exclude-newer", "uploaded-prior-to", "excludes", "exact")
_ALLOWED_IN_FILES = (*_MUST_BE_KNOWN, "no-index", "pre", "no-binary", "only-binary", "require-hashes", "all-releases")


@dataclass(frozen=True)
class Argument:
    word: Word
    editable: bool = False
    only_dependencies: bool = False
    """uv's `-r pyproject.toml`."""


@dataclass
class PipRequest:
    command: Command
    tool: Tool
    workspace: PlanWorkspace
    log: ReplayLog
    read_cloned: Callable[[str, Place], Text | None]
    items: list[Argument] = field(default_factory=list)
    constraints: list[Argument] = field(default_factory=list)
    overrides: list[Argument] = field(default_factory=list)
    build_constraints: list[Argument] = field(default_factory=list)
    options: dict[str, list[str]] = field(default_factory=dict)
    typed: dict[str, Word] = field(default_factory=dict)
    """The options of the command line."""
    hashed: set[str] = field(default_factory=set)
    """The requirements that come with a hash."""
    has_made_text: bool = False
    """Some come from another step's output, such as `uv export`'s, which is modelled without hashes."""
    configured_constraints: list[Argument] = field(default_factory=list)
    """Those of `constraints` that a variable or a setting gives."""
    _seen: set[tuple[str, str, bool]] = field(default_factory=set)
    _open: list[str] = field(default_factory=list)
    _lines: int = 0

    def has(self, name: str) -> bool:
        return name in self.options

    def last(self, name: str) -> str | None:
        return self.options[name][-1] if name in self.options else None

    def names(self, option: str) -> set[str]:
        parts = (part.strip() for value in self.options.get(option, ()) for part in value.split(","))
        return {part if part.startswith(":") else canonicalize_name(part) for part in parts} - {":none:"}

    def add(self, options: Iterable[Option], into: str = "items", file: str | None = None) -> None:
        for name, word in options:
            if file is not None and name not in _ALLOWED_IN_FILES:
                continue
            if name in _MUST_BE_KNOWN and not is_known(word.text):
                self._unknown(name, word)
            elif name in _UNMODELLED or (name == "resolution" and word.text != "highest"):
                raise Unreadable(f"--{name} is not modelled", word.place)
            elif name in _FILES:
                self._include(word, _FILES[name] if into == "items" else into, file, is_script=name.endswith("script"))
            elif name in ("", "editable"):
                self._ask(into, Argument(word, editable=name == "editable"))
            else:
                self.options.setdefault(name, []).append(word.text)

    def add_command_line(self, words: Sequence[Word]) -> None:
        options = list(parse_options(words, self.tool))
        self.typed |= {name: word for name, word in options if name}
        self.add(options)

    def _ask(self, into: str, argument: Argument) -> None:
        """A repeat changes nothing."""
        if (key := (into, argument.word.text, argument.editable)) not in self._seen:
            self._seen.add(key)
            getattr(self, into).append(argument)
            limits.REQUIREMENTS.check(len(self.items), argument.word.place)

    def add_text(self, text: Text, into: str, file: str) -> None:
        self.has_made_text |= not text.exact
        for words in requirement_lines(text, self.command.env, self.hashed):
            self._lines += 1
            limits.COMMANDS.check(self._lines, words[0].place)
            self.add(parse_options(words, self.tool), into, file)

    def _unknown(self, name: str, word: Word) -> None:
        self.log.choices.need(word.text)
        text = masked(shown(word.raw or word.text)).strip("\"'")
        if "://" in word.text and name != "" and is_known(word.text.partition("://")[2].rpartition("@")[2]):
            # Only the credentials are unknown.
            start, _, rest = word.text.partition("://")
            self.options.setdefault(name, []).append(shown(f"{start}://{rest.rpartition('@')[2]}"))
        elif name == "" and "://" in word.text and is_known(word.text.partition("://")[2].partition("@")[2] or UNSET):
            start, _, rest = word.text.partition("://")
            self.items.append(Argument(word.saying(f"{start}://{rest.partition('@')[2]}")))
        elif name in ("index-url", "extra-index-url") and word.text == UNSET:
            self.log.assume(f"The index that {text} names ({word.place}) mirrors the default one.")
        elif UNSET in word.text:
            fix = "give variables with --build-arg NAME=VALUE, and arguments after --"
            raise Unreadable(f"{text} depends on a variable or an argument that was not given", word.place, fix)
        else:
            raise Unreadable(f"what {text} stands for is known only by running the plan", word.place)

    def _include(self, word: Word, into: str, parent: str | None, *, is_script: bool) -> None:
        command = self.command
        # An include is found from the file that names it.
        path = absolute(posixpath.dirname(parent) if parent and "://" not in word.text else command.cwd, word.text)
        self.log.choices.need(path)
        if self.tool == "uv" and path.endswith(("/pyproject.toml", "/setup.py", "/setup.cfg")):
            self.items.append(Argument(word.saying(path.rpartition("/")[0] or "/"), only_dependencies=True))
            return
        text = command.stdin if word.text in ("-", "/dev/stdin") else self.workspace.read(path)
        text = text or self.read_cloned(path, word.place)
        if text is None:
            if "://" in word.text or isinstance(self.workspace.find(path) or submodule(self.workspace, path), Clone):
                raise Unreadable(f"{word.text} is unreachable", word.place)
            raise Unreadable(f"{word.text} is missing", word.place, GIVE_CWD)
        if is_script or (self.tool == "uv" and path.endswith(".py")):
            self.add([("", each) for each in script_requirements(text)], into, path)
            return
        if path in self._open:
            raise word.place.bad_input(f"{word.text} includes itself")
        limits.DEPTH.check(len(self._open) + 1, word.place)
        self._open.append(path)
        self.add_text(text, into, path)
        self._open.pop()
