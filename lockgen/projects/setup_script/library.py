"""Substitutes for the parts of Python's library that setup scripts use to put their requirements together.

They compute on plain data and read files of the project. Nothing else is within a script's reach.
"""

import io
import os
import posixpath
import re
import string
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.version import Version

from lockgen.model.target import Target
from lockgen.projects.setup_script.values import Budget, Primitive, Record, TooLarge, Unsupported
from lockgen.runtime.syntax import literal

MAX_FILE_CHARACTERS = 2**21
_PATTERN_SECONDS = 1
_SHARED = (".in", ".md", ".py", ".rst", ".txt")
_USUAL_TARGET = Target(Version("3.11"))
_METHODS: dict[type, str] = {
    str: "count endswith find index isalnum isalpha isdigit isspace lower lstrip partition removeprefix removesuffix "
    "rfind rpartition rsplit rstrip split splitlines startswith strip title upper",
    list: "copy count index remove sort",
    tuple: "count index",
    set: "copy difference discard intersection remove",
    PurePosixPath: "as_posix joinpath with_name with_suffix",
}
_STRUCTURAL_METHODS: dict[type, str] = {
    list: "append clear extend insert pop reverse",
    set: "add union update",
    dict: "clear copy get items keys pop setdefault update values",
}
_READING = {"copy", "get", "items", "keys", "union", "values"}
MUTATING = {"remove", "sort", "discard", *" ".join(_STRUCTURAL_METHODS.values()).split()} - _READING
_PATTERN_FUNCTIONS = ("findall", "finditer", "fullmatch", "match", "search", "split", "sub")


class PackageNotFoundError(ImportError):
    pass


class DistributionNotFound(Exception):
    pass


class Library:
    def __init__(
        self,
        folder: Path,
        budget: Budget,
        target: Target | None,
        *,
        presume: bool,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """With `presume`, only `variables` are set and nothing is installed; without, such things are unknown."""
        self._folder, self._budget = folder, budget
        self.root = PurePosixPath(folder)
        self._names = self._builtins() | self._paths() | self._patterns() | _of_linux()
        if target or presume:
            self._names |= _of_target(target or _USUAL_TARGET)
        if presume:
            self._names |= _of_bare_machine(dict(variables or {}))

    def get(self, name: str, default: object) -> Any:
        found = self._names.get(name, default)
        return Primitive(found) if callable(found) else found

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Record) and name in owner.attributes:
            found = owner.attributes[name]
            return Primitive(found) if callable(found) else found
        if name in _STRUCTURAL_METHODS.get(type(owner), "").split():
            return Primitive(partial(_structural, owner, name), takes_unknowns=True)
        if name in _METHODS.get(type(owner), "").split():
            return Primitive(partial(self._method, owner, name))
        if isinstance(owner, str) and name in ("format", "join", "replace"):
            return Primitive(partial(self._growing, owner, name))
        if isinstance(owner, Primitive) and owner.run is str:
            return Primitive(lambda text, *args: self.attribute(str(text), name).run(*args))
        if isinstance(owner, PurePosixPath):
            return self._path_attribute(owner, name)
        if isinstance(owner, io.StringIO) and name in ("read", "readline", "readlines", "close"):
            return Primitive(getattr(owner, name))
        if isinstance(owner, str) and name in ("decode", "encode"):
            return Primitive(lambda *_: owner)
        if isinstance(owner, tuple) and owner[3:] == ("final", 0) and name in ("major", "minor", "micro"):
            return list(owner)[("major", "minor", "micro").index(name)]
        raise Unsupported

    def read(self, path: str | PurePosixPath) -> str:
        file = self._inside(path)
        if not file.is_file():
            raise FileNotFoundError(path)
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_FILE_CHARACTERS + 1)
        if len(text) > MAX_FILE_CHARACTERS:
            raise Unsupported
        self._budget.spend(len(text))
        return text

    def _inside(self, path: str | PurePosixPath) -> Path:
        """The project, or the repository that holds it: a stranger's script must not quote other files in a message."""
        file = Path(os.path.realpath(self._folder / path))
        if file.is_relative_to(self._folder):
            return file
        top = next((folder for folder in (self._folder, *self._folder.parents) if (folder / ".git").exists()), None)
        if not (top and file.is_relative_to(top) and file.suffix in _SHARED):
            raise Unsupported
        return file

    def _open(self, path: str | PurePosixPath, mode: str = "r", *_: object, **__: object) -> io.StringIO:
        if not mode.startswith("r"):
            raise Unsupported
        return io.StringIO(self.read(path))

    def _method(self, owner: object, name: str, *args: object, **keywords: object) -> object:
        if not self._budget.weigh(owner)[1] and name != "copy":
            raise Unsupported
        return getattr(owner, name)(*args, **keywords)

    def _growing(self, text: str, name: str, *args: Any, **keywords: object) -> object:
        """Methods whose result can be far larger than their arguments are paid for in advance."""
        if name == "join":
            self._budget.spend(len(text) * len(args[0]))
        elif name == "replace":
            self._budget.spend(len(text) + text.count(args[0]) * len(args[1]))
        else:
            fields = [(field or "", spec) for _, field, spec, _ in string.Formatter().parse(text)]
            if any(spec or not re.fullmatch(r"\w*", field) for field, spec in fields):
                raise Unsupported
            self._budget.spend(len(text) + len(fields) * self._budget.weigh([args, keywords])[0])
        return getattr(text, name)(*args, **keywords)

    def _path_attribute(self, path: PurePosixPath, name: str) -> object:
        if name in ("name", "parent", "stem", "suffix"):
            return getattr(path, name)
        if name == "parents":
            self._budget.spend(len(path.parts) * len(str(path)))
            return list(path.parents)
        methods: dict[str, Callable[..., object]] = {
            "absolute": lambda: self.root / path,
            "resolve": lambda **_: PurePosixPath(posixpath.normpath(self.root / path)),
            "exists": lambda: self._inside(path).exists(),
            "is_file": lambda: self._inside(path).is_file(),
            "is_dir": lambda: self._inside(path).is_dir(),
            "open": partial(self._open, path),
            "read_text": lambda *_, **__: self.read(path),
        }
        if name not in methods:
            raise Unsupported
        return Primitive(methods[name])

    def _builtins(self) -> dict[str, Any]:
        def numbers(*limits: int) -> list[int]:
            self._budget.spend(100 * len(range(*limits)))
            return list(range(*limits))

        def whole_number(text: str | int) -> int:
            return int(text[:30] if isinstance(text, str) else text)

        def total(items: list[Any], start: object = 0) -> object:
            self._budget.spend(len(items) * self._budget.weigh([items, start])[0] // 25)
            return sum(items, start)  # type: ignore[call-overload]

        def chain(*groups: Any) -> list[Any]:
            return [item for group in groups for item in group]

        names: dict[str, Any] = {one.__name__: one for one in (all, any, bool, len, max, min, sorted, str)}
        names |= {one.__name__: Primitive(one, takes_unknowns=True) for one in (dict, list, set, tuple)}
        return names | {
            "int": whole_number,
            "range": numbers,
            "sum": total,
            "enumerate": lambda *args, **keywords: list(enumerate(*args, **keywords)),
            "reversed": lambda items: list(reversed(items)),
            "zip": lambda *groups: list(zip(*groups, strict=False)),
            "itertools.chain": chain,
            "itertools.chain.from_iterable": lambda groups: chain(*groups),
            "collections.OrderedDict": names["dict"],
            "ast.literal_eval": literal,
            "eval": literal,
            "pkg_resources.parse_requirements": requirement_lines,
        }

    def _paths(self) -> dict[str, Any]:
        def absolute(path: str) -> str:
            return posixpath.normpath(self.root / path)

        def as_pip_parses(path: str, *_: object, **__: object) -> list[Record]:
            lines = requirement_lines(self.read(PurePosixPath(path)))
            if any(line.startswith("-") for line in lines):
                raise Unsupported
            return [Record({"req": line, "requirement": line}) for line in lines]

        pure = ("basename", "dirname", "join", "normpath", "split", "splitext")
        return {
            **{f"os.path.{name}": getattr(posixpath, name) for name in pure},
            **dict.fromkeys(("open", "io.open", "codecs.open"), self._open),
            **dict.fromkeys(("os.path.abspath", "os.path.realpath"), absolute),
            "os.path.exists": lambda path: self._inside(path).exists(),
            "os.path.isfile": lambda path: self._inside(path).is_file(),
            "os.path.isdir": lambda path: self._inside(path).is_dir(),
            **{
                f"{module}.parse_requirements": Primitive(as_pip_parses, takes_unknowns=True)
                for module in ("pip.req", "pip._internal.req", "pip._internal.req.req_file")
            },
            "os.getcwd": lambda: str(self.root),
            "os.fspath": os.fspath,
            "pathlib.Path": PurePosixPath,
            "pathlib.Path.cwd": lambda: self.root,
        }

    def _patterns(self) -> dict[str, Any]:
        def compiled(pattern: str, flags: int = 0) -> Record:
            return Record({name: partial(self._match, name, pattern, flags=flags) for name in _PATTERN_FUNCTIONS})

        flags = ("I", "IGNORECASE", "M", "MULTILINE", "S", "DOTALL", "X", "VERBOSE")
        return {
            **{f"re.{name}": int(getattr(re, name)) for name in flags},
            **{f"re.{name}": partial(self._match, name) for name in _PATTERN_FUNCTIONS},
            "re.compile": compiled,
            "re.escape": re.escape,
        }

    def _match(self, name: str, pattern: str, *args: Any, flags: int = 0, **keywords: int) -> object:
        """Through `regex`, which can give up on a pattern that takes for ever."""
        import regex

        if name not in ("split", "sub") and len(args) == 2:
            flags, args = args[-1], args[:1]
        if len(pattern) > 1000 or pattern.count("{") > 4 or re.search(r"\{[\d,]*\d{3}|\}\)+[{]|\(\?[\dR&+]", pattern):
            raise Unsupported
        try:
            finder = regex.compile(pattern, flags & (re.I | re.M | re.S | re.X))
            if name in ("findall", "finditer", "split", "sub"):
                for found in finder.finditer(args[1 if name == "sub" else 0], timeout=_PATTERN_SECONDS):
                    spans = [found.span(group) for group in range(finder.groups + 1)]
                    longest = max(end - start for start, end in spans)
                    self._budget.spend((longest + 25) * (finder.groups + 1 + (len(args[0]) if name == "sub" else 0)))
            result = getattr(finder, name)(*args, **keywords, timeout=_PATTERN_SECONDS)
            if name == "finditer":
                return [_match_record(found) for found in result]
        except TimeoutError:
            raise TooLarge from None
        except regex.error:
            raise Unsupported from None
        return _match_record(result) if isinstance(result, regex.Match) else result


def _match_record(found: Any) -> Record:
    return Record({name: getattr(found, name) for name in ("group", "groups", "groupdict", "start", "end")})


def _structural(owner: object, name: str, *args: object, **keywords: object) -> object:
    result = getattr(owner, name)(*args, **keywords)
    return list(result) if name in ("items", "keys", "values") else result


def requirement_lines(source: str | list[str]) -> list[str]:
    """As setuptools reads them: without comments, blank lines and continuations."""
    text = source if isinstance(source, str) else "\n".join(line.rstrip("\n") for line in source)
    lines = (re.split(r"(?:^|\s)#", line)[0].strip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line]


def _of_linux() -> dict[str, Any]:
    return {
        "sys.platform": "linux",
        "sys.argv": ["setup.py", "bdist_wheel"],
        "os.name": "posix",
        "os.sep": "/",
        "os.path.sep": "/",
        "os.curdir": ".",
        "os.pardir": "..",
        "os.linesep": "\n",
        "platform.system": lambda: "Linux",
        "platform.python_implementation": lambda: "CPython",
        "typing.TYPE_CHECKING": False,
    }


def _of_target(target: Target) -> dict[str, Any]:
    version = (*target.python.release, 99)[:3]
    return {
        "sys.version_info": (*version, "final", 0),
        "sys.version": ".".join(map(str, version)),
        "platform.python_version": lambda: ".".join(map(str, version)),
        "platform.machine": lambda: target.platform.arch,
        "platform.system": lambda: target.platform.markers["platform_system"],
        "sys.platform": target.platform.markers["sys_platform"],
    }


def _of_bare_machine(variables: dict[str, str]) -> dict[str, Any]:
    def absent(error: type[Exception], name: str) -> None:
        raise error(name)

    return {
        "os.environ": variables,
        "os.getenv": lambda key, default=None: variables.get(key, default),
        "importlib.metadata.version": partial(absent, PackageNotFoundError),
        "importlib.util.find_spec": lambda name: None,
        "pkg_resources.get_distribution": partial(absent, DistributionNotFound),
    }
