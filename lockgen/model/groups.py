"""The part of a resolution that `requires` and some of the groups need."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from packaging.utils import canonicalize_name

from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.lock import Resolution


def chosen_groups(typed: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    names = sorted({str(canonicalize_name(word.strip())) for text in typed for word in text.split(",") if word.strip()})
    for name in names:
        if name not in known:
            others = f"the groups are {', '.join(sorted(known))}" if known else "there are no groups"
            raise BadInput(f"there is no group called {name}", fix=did_you_mean(name, known) or others)
    return tuple(names)


def with_groups(resolution: Resolution, groups: Collection[str]) -> Resolution:
    unwanted = {name for name, needing in resolution.only_in.items() if not {*needing} & {*groups}}
    if not unwanted:
        return replace(resolution, only_in={})
    stack = resolution.stack.without(*unwanted)
    return replace(
        resolution,
        stack=stack,
        roots=tuple(name for name in resolution.roots if name in stack),
        dependencies={
            name: tuple(each for each in needed if each not in unwanted)
            for name, needed in resolution.dependencies.items()
            if name in stack
        },
        recipes={name: recipe for name, recipe in resolution.recipes.items() if name in stack},
        only_in={},
    )


def comes_with(resolution: Resolution, name: str, dependency: str) -> bool:
    """False for one that only an extra brings in, where only a group asks for that extra."""
    own, its = resolution.only_in.get(name), resolution.only_in.get(dependency)
    return its is None or (own is not None and {*own} <= {*its})
