"""uv.lock as a lock of lockgen's own, for `why`."""

from dataclasses import replace

from packaging.utils import canonicalize_name

from lockgen.adoption.project import Adopted
from lockgen.formats.values import canonical
from lockgen.lockfiles.builds import locked_stack
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.lock import Inputs, Lock, Resolution
from lockgen.model.origin import Local
from lockgen.model.spec import Spec
from lockgen.model.target import DEFAULT_TARGET


def spec_and_lock(project: Adopted, package: str, target: str | None) -> tuple[Spec, Lock]:
    """Of the first selection that has the package."""
    names = project.settings.every_target
    if target and target not in names:
        raise BadInput(f"there is no target called {target}", fix=did_you_mean(target, names))
    among = [each for each in project.selections if target in (None, each.target_name)]
    holding = (each for each in among if canonicalize_name(package) in project.locked(each.parts, each.target).entries)
    selection = next(holding, among[0])
    contents = project.locked(selection.parts, selection.target)
    found = locked_stack(project.session, contents, selection.target, project.folder.absolute())
    lists: dict[str, list[str]] = {}
    for stated in contents.stated:
        section = stated.group or (stated.extra and f"of the extra {stated.extra}") or ""
        lists.setdefault(section, []).append(canonical(stated.requirement))
    inputs = Inputs(tuple(lists.pop("", ())), groups={name: tuple(texts) for name, texts in lists.items()})
    # The project's own requirements are the spec's.
    needs = {
        name: () if isinstance(found.stack[name].origin, Local) else each for name, each in found.dependencies.items()
    }
    roots = tuple(dict.fromkeys(each.requirement.name for each in contents.stated))
    resolution = Resolution(selection.target, project.with_imports(found.stack), roots, needs)
    return replace(project.spec(selection), targets={}), Lock(inputs, {DEFAULT_TARGET: resolution})
