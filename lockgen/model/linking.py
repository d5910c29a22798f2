"""Which of an extension's symbols a torch lacks."""

import re
from dataclasses import dataclass

from packaging.version import Version

from lockgen.model.build import Build, Evidence
from lockgen.model.needs import Binary, Exports, Needs

_TORCH_TAG = re.compile(r"torch[_-]?(\d)[._]?(\d{1,2})")


@dataclass(frozen=True)
class Unresolved:
    binary: Binary
    symbols: list[str]


def evidence(extension: Build, torch: Build) -> Evidence:
    if is_linked(extension, torch):
        return "linked"
    built_for = extension.built_for
    return "declared" if built_for and (built_for.torch or built_for.torch_range) else "unknown"


def is_linked(extension: Build, torch: Build) -> bool:
    """Its symbols were read, and all resolve."""
    needs, build = extension.needs, torch.torch
    if needs is None:
        return extension.built_for is not None and extension.built_for.linked_to == torch.version
    if needs.unreadable or not needs.torch_choices or build is None or build.exports is None:
        return False
    return not other_torches(needs, build.version) and unresolved(needs, build.version, build.exports) == []


def could_be_for_any_torch(build: Build) -> bool:
    """Not so a stable-ABI wheel, or one with a binary for each torch: those are meant for several."""
    built_for, needs = build.built_for, build.needs
    if built_for is None or built_for.torch or built_for.torch_range:
        return False
    return not (needs and (needs.stable_abi or any(len(choice) > 1 for choice in needs.torch_choices)))


def unresolved(needs: Needs, torch: Version, exports: Exports) -> list[Unresolved] | None:
    """For each group of which nothing fits, the member that comes closest. None if torch could not be read."""
    found = []
    for choice in needs.torch_choices:
        tried = []
        for binary in _meant_for(choice, torch):
            if (missing := exports.missing(binary.symbols)) is None:
                return None
            tried.append(Unresolved(binary, missing))
        closest = min(tried, key=lambda each: len(each.symbols), default=None)
        if closest and closest.symbols:
            found.append(closest)
    return found


def other_torches(needs: Needs, torch: Version) -> list[Version]:
    """The torches that it has files for, where this one is not among them."""
    unserved = (choice for choice in needs.torch_choices if not _meant_for(choice, torch))
    return sorted({tag for choice in unserved for binary in choice if (tag := _torch_tag(binary))})


def fitting_releases(needs: Needs, exports: Exports) -> list[Version]:
    per_choice = [
        {release for binary in choice for release in exports.releases_with(binary.symbols)}
        for choice in needs.torch_choices
    ]
    return sorted(set.intersection(*per_choice))


def _meant_for(choice: tuple[Binary, ...], torch: Version) -> tuple[Binary, ...]:
    """A package with one file per torch loads the one that bears this torch's number, or none."""
    tags = [_torch_tag(binary) for binary in choice]
    own = tuple(binary for binary, tag in zip(choice, tags, strict=True) if tag and tag.release == torch.release[:2])
    return own if own or (all(tags) and len(set(tags)) > 1) else choice


def _torch_tag(binary: Binary) -> Version | None:
    tag = _TORCH_TAG.search(binary.path)
    return Version(f"{tag[1]}.{tag[2]}") if tag else None
