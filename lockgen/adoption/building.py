"""The sources that uv would not build rightly by itself."""

from collections.abc import Collection
from dataclasses import replace

from lockgen.adoption.project import Adopted
from lockgen.lockfiles.contents import normalised
from lockgen.model.build import Artifact, Build
from lockgen.model.lock import Recipe, Resolution
from lockgen.model.markers import parse_requirement
from lockgen.model.origin import FROM_DEFAULT_INDEX, Local
from lockgen.model.problem import Problem
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.model.versions import version_or_none
from lockgen.session import Session
from lockgen.solver.locking.build_requirements import lock_for_setup, lock_requirements, read_needs
from lockgen.solver.locking.recipes import add_recipes


def with_recipes(
    project: Adopted, spec: Spec, resolution: Resolution, upgrade: Collection[str]
) -> tuple[Resolution, list[Problem]]:
    """For what is built against torch, has settings, or has a setup.py that imports more than it declares."""
    session, stack = project.session, resolution.stack
    sources = {name: file for name, file in resolution.to_install.items() if not file.is_wheel}
    needs = {
        name: read_needs(session, spec, stack[name], file)
        for name, file in sources.items()
        if not isinstance(file.origin, Local)
    }
    special = [
        name
        for name in sources
        if stack[name].compiled or name in spec.build or (name in needs and needs[name].imports_torch)
    ]
    problems: list[Problem] = []
    if special:
        kept = {name: recipe for name, recipe in _written_tools(project).items() if name not in upgrade}
        resolution, problems = add_recipes(
            session, spec, resolution, Resolution(spec.target, Stack(), recipes=kept), only=special
        )
    plain = (name for name in needs if name not in special and not needs[name].is_catalogued)
    tools = {name: _undeclared_tools(session, spec, stack[name], list(needs[name].requires)) for name in plain}
    recipes = {name: Recipe(sources[name], found) for name, found in tools.items() if found}
    return replace(resolution, recipes={**resolution.recipes, **recipes}), problems


def _undeclared_tools(session: Session, spec: Spec, build: Build, declared: list[str]) -> tuple[Build, ...]:
    """uv takes the newest tools. Naming something to keep asks for those too, in place of the tools of its day."""
    newest = lock_requirements(session, spec, Stack(), build, declared, [build], False)
    return tuple(
        each for each in lock_for_setup(session, spec, Stack(), build, declared, [build], False) if each not in newest
    )


def _written_tools(project: Adopted) -> dict[str, Recipe]:
    """uv compiles a package again when one of them changes."""
    table, recipes = project.as_written.config.get("extra-build-dependencies", {}), {}
    for name, listed in zip(normalised(table), table.values(), strict=True):
        pins = filter(None, (parse_requirement(each) for each in listed if isinstance(each, str)))
        tools = (
            Build(pin.name, found) for pin in pins for each in pin.specifier if (found := version_or_none(each.version))
        )
        recipes[name] = Recipe(Artifact(FROM_DEFAULT_INDEX), tuple(tools))
    return recipes
