"""Runs in the environment's Python, which may be old: imports what `wanted.json` lists, up to the first failure.

It answers through files, since a package may print anything and may end the process in any way.
"""

from __future__ import annotations

import faulthandler
import importlib
import json
import linecache
import os
import re
import sys
import traceback
from types import FrameType, ModuleType


def home_of(value: object) -> str:
    home = vars(value).get("__name__") if issubclass(type(value), ModuleType) else getattr(value, "__module__", "")
    return home if isinstance(home, str) else ""


def used_at(frame: FrameType, line: int) -> list[str]:
    """The modules that the names on a line come from."""
    names = {**frame.f_globals, **frame.f_locals}
    words = re.findall(r"\w+", linecache.getline(frame.f_code.co_filename, line))
    try:
        return [home_of(names[word]) for word in words if word in names]
    except Exception:  # A proxy may raise anything.
        return []


def causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while chain[-1].__cause__ and chain[-1].__cause__ not in chain:
        chain.append(chain[-1].__cause__)
    return chain


def describe(error: BaseException) -> dict[str, object]:
    chain = causes(error)
    root = chain[-1]
    frames = [(frame, line or 0) for each in chain for frame, line in traceback.walk_tb(each.__traceback__)][1:]
    frames = [each for each in frames if not each[0].f_code.co_filename.startswith("<frozen importlib")]
    named = [getattr(root, "name", None) if isinstance(root, ImportError) else home_of(getattr(root, "obj", None))]
    return {
        "kind": type(root).__name__,
        "message": str(root),
        "frames": [(str(frame.f_globals.get("__name__", "")), line) for frame, line in frames],
        "named": [name for name in (*named, *(used_at(*frames[-1]) if frames else ())) if name],
        "text": "".join(traceback.format_exception(type(root), root, root.__traceback__)),
    }


def wants_an_extra(error: BaseException) -> bool:
    """A whole package is absent, or the code says in its own words what to install."""
    if isinstance(error, ModuleNotFoundError):
        return "." not in (error.name or "")
    return isinstance(error, ImportError) and not error.name


def load(module: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        # A library that is there for torch.ops.load_library has no init function, and has loaded if that is all.
        if "module export function" not in str(error):
            raise


def main() -> None:
    folder, seconds = sys.argv[1], float(sys.argv[2])
    del sys.argv[1:]
    with open(f"{folder}/wanted.json") as file:
        wanted = json.load(file)
    with open(f"{folder}/passed", "w", buffering=1) as passed, open(f"{folder}/fault", "w") as fault:
        faulthandler.enable(fault, all_threads=False)
        for modules, is_lazy in wanted:
            faulthandler.dump_traceback_later(seconds, file=fault, exit=True)
            try:
                for module in modules:
                    load(module)
            except BaseException as error:
                if not (is_lazy and wants_an_extra(causes(error)[-1])):
                    with open(f"{folder}/error.json", "w") as file:
                        json.dump(describe(error), file)
                    break
            print(modules[-1], file=passed)
        # Threads and exit handlers that a package has started are not waited for.
        os._exit(0)


if __name__ == "__main__":
    main()
