"""The failed imports in a text: what was missing, and whose code asked for it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from lockgen.diagnose.logs.text import LogText, phrase

_MOST = 200
_MODULE, _NAME = r"(?P<module>\w{1,80}(?:\.\w{1,80}){0,12})", r"(?P<name>\w{1,120})"
_MISSING = (
    phrase(rf"cannot import name '{_NAME}' from '{_MODULE}'(?: \((?P<path>[^\n]{{1,400}}))?"),
    phrase(rf"Error: No module named '{_MODULE}'(?!;)"),
    phrase(rf"(?<!initialized\s)\b[Mm]odule '?{_MODULE}'? has no attribute '?{_NAME}"),
)
_RAISED = re.compile(r"^(?:E +)?(?:Import|Runtime)Error: (?P<message>.{1,300})", re.MULTILINE)
_END_OF_ANOTHER = re.compile(r"^(?:Traceback \(most|\w+Error:).*", re.MULTILINE)
# As Python, IPython, Colab, pytest and rich print them.
_FRAME = re.compile(
    r"""^(?:File\ "(?P<quoted>[^"\n]{1,400})",\ line
          |(?:File\ )?\[?(?P<bare>[^\s"\[\]]{1,400}\.py|<ipython[^>\n]{1,80}>|(?:Input|Cell)\ In\ ?\[\d+\])
           (?:\]\(\S{1,400}\))?(?=[:,]|\ in\ )[:,]?(?:\ line)?)
        (?:\ ?(?P<line>\d{1,6}))?(?:[,:]?\ in\ (?P<function>\S{1,100}))?""",
    re.MULTILINE | re.VERBOSE,
)
_INSTALLED = re.compile(r".*(?:site|dist)-packages/(?:[^/]+\.egg/)?(\w.*)")


@dataclass(frozen=True)
class Frame:
    path: str
    line: int | None
    function: str

    @property
    def installed_path(self) -> str | None:
        return _installed_path(self.path)

    @property
    def top(self) -> str | None:
        """The top-level module, where the file is an installed one."""
        return re.split(r"[/.]", path)[0] if (path := self.installed_path) else None


@dataclass(frozen=True)
class FailedImport:
    module: str
    name: str | None
    position: int
    frame: Frame | None
    """The code that asked."""
    is_installed: bool
    """The text shows the module's package among the installed ones."""

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]


def failed_imports(log: LogText) -> list[FailedImport]:
    """Each name once. Not those of the user's own modules, nor what a package misses in itself."""
    found: dict[tuple[str, str | None], FailedImport] = {}
    matches = (match for pattern in _MISSING for match in islice(pattern.finditer(log.text), _MOST))
    for match in sorted(matches, key=re.Match.start):
        module, name, path = (match.groupdict().get(key) or "" for key in ("module", "name", "path"))
        top, frames = module.partition(".")[0], _frames_before(log, match.start())
        is_installed = bool(_installed_path(path)) or any(frame.top == top for frame in frames)
        if not is_installed and _is_users_own(top, path, frames):
            continue
        # A module's __getattr__ raises on behalf of its caller.
        hooks = [at for at, frame in enumerate(frames) if frame.top == top and "getattr" in frame.function]
        if hooks and all(frame.top == top for frame in frames[hooks[0] :]):
            frames = frames[: hooks[0]]
        frame = frames[-1] if frames else None
        earlier = found.get((module, name or None))
        if not (frame and frame.top == top) and not (earlier and earlier.frame):
            found[module, name or None] = FailedImport(module, name or None, match.start(), frame, is_installed)
    return list(found.values())


def raised_on_import(log: LogText) -> Iterator[tuple[Frame, str, int]]:
    """Each error that an installed package's own `__init__.py` raised: the frame, the message and its position."""
    for match in islice(_RAISED.finditer(log.text), _MOST):
        for frame in _frames_before(log, match.start())[-1:]:
            is_top = frame.installed_path in (f"{frame.top}/__init__.py", f"{frame.top}.py")
            if is_top and frame.function.startswith("<module>") and not match["message"].startswith("cannot import"):
                yield frame, match["message"], match.start()


def _frames_before(log: LogText, position: int) -> list[Frame]:
    text = _END_OF_ANOTHER.split(log.before(position, 6000).rpartition("\n")[0])[-1]
    frames = (
        Frame(re.sub(r"\\+", "/", m["quoted"] or m["bare"]), int(m["line"]) if m["line"] else None, m["function"] or "")
        for m in _FRAME.finditer(text)
    )
    return [frame for frame in frames if not re.search(r"<frozen |/importlib/", frame.path)]


def _installed_path(path: str) -> str | None:
    return match[1] if (match := _INSTALLED.match(re.sub(r"\\+", "/", path))) else None


def _is_users_own(top: str, path: str, frames: list[Frame]) -> bool:
    """Its files are neither installed nor Python's."""
    paths = [path.replace("\\", "/")] if ".py" in path else []
    paths += [frame.path for frame in frames if not frame.top and re.search(rf"(?:^|/){top}(?:/\w+)?\.py$", frame.path)]
    return any(not re.search(r"/(?:python3[.\d]*t?|[Ll]ib)/" + top, each) for each in paths)
