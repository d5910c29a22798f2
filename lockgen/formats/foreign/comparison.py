"""How the packages of another file differ from those of lockgen.lock."""

from collections.abc import Iterable, Iterator, Mapping

from lockgen.formats.consistency import drift
from lockgen.formats.names import LOCK_FILE
from lockgen.model.problem import Problem

Facts = Mapping[str, object]
"""What a file says of one package, by a name fit for a message: "version", "sha256" and so on."""


def differences(file: str, found: Iterable[tuple[str, Facts]], expected: Mapping[str, Facts]) -> Iterator[Problem]:
    """At most one problem for a package: the first of its facts that differs."""
    seen: set[str] = set()
    for name, facts in found:
        if name in seen:
            yield drift(f"{file} lists {name} twice", name)
        elif name not in expected:
            yield drift(f"{file} has {name}, which is not in {LOCK_FILE}", name)
        elif fact := next((fact for fact in expected[name] if facts.get(fact) != expected[name][fact]), None):
            there, here = facts.get(fact) or "none", expected[name][fact] or "none"
            yield drift(f"the {fact} of {name} is {there} in {file}, but {here} in {LOCK_FILE}", name)
        seen.add(name)
    for name in sorted(expected.keys() - seen):
        yield drift(f"{file} lacks {name}, which is in {LOCK_FILE}", name)
