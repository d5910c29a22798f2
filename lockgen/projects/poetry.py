"""Poetry's own dependency tables, as PEP 508 requirements."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name


def poetry_fields(poetry: Mapping[str, Any]) -> dict[str, Any]:
    """Under the names of setup()'s arguments."""
    dependencies = dict(poetry.get("dependencies", {}))
    python = dependencies.pop("python", None)
    required: list[str] = []
    optional: dict[str, list[str]] = {}
    for name, declared in dependencies.items():
        for one in declared if isinstance(declared, list) else [declared]:
            table = {"version": one} if isinstance(one, str) else one
            optional.setdefault(canonicalize_name(name), []).append(_requirement(name, table))
            if not table.get("optional"):
                required.append(_requirement(name, table))
    extras = {
        extra: [text for name in names for text in optional.get(canonicalize_name(name), [])]
        for extra, names in poetry.get("extras", {}).items()
    }
    fields = {key: poetry[key] for key in ("name", "version") if key in poetry}
    fields |= {"python_requires": _specifier(python)} if python else {}
    return fields | {"install_requires": required, "extras_require": extras}


def _requirement(name: str, table: Mapping[str, Any]) -> str:
    text = name + (f"[{','.join(table['extras'])}]" if table.get("extras") else "")
    if "git" in table:
        reference = table.get("rev") or table.get("tag") or table.get("branch")
        text += f" @ git+{table['git'].removeprefix('git+')}" + (f"@{reference}" if reference else "")
        text += f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else ""
    elif "url" in table or "path" in table:
        text += f" @ {table.get('url') or table['path']}"
    else:
        text += _specifier(table.get("version", "*"))
    markers = [f"({table['markers']})"] if "markers" in table else []
    markers += [f"sys_platform == '{table['platform']}'"] if "platform" in table else []
    for clause in SpecifierSet(_specifier(table.get("python", "*"))):
        variable = "python_full_version" if clause.version.count(".") > 1 else "python_version"
        markers.append(f"{variable} {clause.operator} '{clause.version}'")
    return f"{text} ; {' and '.join(sorted(markers))}" if markers else text


def _specifier(constraint: str) -> str:
    """Of alternatives, which PEP 440 cannot hold, the last: by custom the newest."""
    clauses = re.findall(r"([\^~<>=!]*)\s*v?(\d[\w.*+!-]*)", constraint.rpartition("|")[2])
    return ",".join(clause for operator, version in clauses for clause in _clauses(operator, version))


def _clauses(operator: str, version: str) -> Iterator[str]:
    if operator not in ("^", "~"):
        yield ("==" if operator in ("", "=") else operator) + version
        return
    numbers = [int(part) for part in re.split(r"[^\d.]", version)[0].strip(".").split(".")]
    fixed = min(1, len(numbers) - 1)
    if operator == "^":
        fixed = next((index for index, number in enumerate(numbers) if number), len(numbers) - 1)
    yield f">={version}"
    yield "<" + ".".join(map(str, [*numbers[:fixed], numbers[fixed] + 1]))
