"""What differs between two stacks."""

from dataclasses import dataclass

from lockgen.model.build import Build
from lockgen.model.origin import Git, Local, Url
from lockgen.model.stack import Stack


@dataclass(frozen=True)
class Change:
    name: str
    before: Build | None
    after: Build | None

    def __str__(self) -> str:
        before, after = self.before, self.after
        if before is None or after is None:
            return f"+ {after}" if after else f"- {before}"
        if before.version != after.version:
            return f"~ {self.name} {before.version} -> {after.version}{_built_for(after)}"
        return f"~ {before} -> {_identity(after)}"

    def as_json(self) -> dict[str, str | None]:
        before, after = (str(build.version) if build else None for build in (self.before, self.after))
        return {"name": self.name, "from": before, "to": after, "text": str(self)}


def changes_between(before: Stack, after: Stack) -> list[Change]:
    pairs = (Change(name, before.get(name), after.get(name)) for name in sorted({*before, *after}))
    return [change for change in pairs if _fingerprint(change.before) != _fingerprint(change.after)]


def _fingerprint(build: Build | None) -> object:
    return build and (build.version, build.artifact, build.compiled and build.built_for)


def _built_for(build: Build) -> str:
    return f" (for torch {build.built_for.torch})" if build.built_for and build.built_for.torch else ""


def _identity(build: Build) -> str:
    if build.compiled:
        return f"compiled{_built_for(build)}"
    match build.origin:
        case Git(url, commit):
            return commit or url
        case Url(place) | Local(place):
            return build.filename or place
    return build.filename or "another build"
