"""What a project's setup.py declares."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lockgen.model.target import Target
from lockgen.projects.setup_script.library import Library
from lockgen.projects.setup_script.statements import Statements
from lockgen.projects.setup_script.values import Budget, Scope, TooLarge, Unsupported

_TORCH_BUILDERS = {"CUDAExtension", "CppExtension", "SyclExtension"}
_METADATA = ("name", "version", "install_requires", "extras_require", "python_requires", "setup_requires", "**")


@dataclass(frozen=True)
class Script:
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those of setup() that describe the project. Any part may be Unknown."""
    problem: str | None = None
    """Why the arguments could not be found."""
    imports_torch: bool = False
    names_torch_extension: bool = False
    has_extensions: bool = False


def read_script(
    folder: Path, target: Target | None, *, presume: bool, variables: Mapping[str, str] | None = None
) -> Script:
    budget = Budget()
    library = Library(folder, budget, target, presume=presume, variables=variables)
    reader = Statements(library, budget)
    try:
        source = library.read("setup.py")
        tree = reader.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Script(problem="setup.py is not Python that this lockgen can parse")
    except (Unsupported, OSError, TooLarge):
        return Script(problem="setup.py is too large, or cannot be opened")
    problem, calls = None, []
    try:
        reader.run_module(source, Scope({"__name__": "__main__", "__file__": str(library.root / "setup.py")}))
        calls = [{key: call[key] for key in _METADATA if key in call} for call in reader.setup_calls]
        budget.weigh(calls)
        if not calls:
            problem = "no call of setup() could be found in setup.py"
        elif any(call != calls[0] for call in calls):
            problem = "setup.py calls setup() in several ways"
    except (TooLarge, RecursionError):
        problem = f"setup.py computes more than lockgen will follow, from line {reader.line}"
    called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    names_builder = any(getattr(f, "id", getattr(f, "attr", "")) in _TORCH_BUILDERS for f in called)
    return Script(
        arguments={} if problem else calls[0],
        problem=problem,
        imports_torch=reader.needs_torch,
        names_torch_extension=names_builder and (reader.tries_torch or problem is not None),
        has_extensions=any(call.get("ext_modules") for call in reader.setup_calls),
    )


def read_attribute(folder: Path, dotted: str) -> object:
    """The value of `package.__version__`, for setuptools' `attr`."""
    budget = Budget()
    try:
        return Statements(Library(folder, budget, None, presume=True), budget).imported(dotted)
    except (TooLarge, RecursionError):
        return None
