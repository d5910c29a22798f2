"""The settings of a project that change what its tool resolves or builds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.lockfiles.contents import ProjectTool, normalised, well_formed
from lockgen.lockfiles.manifest import Manifest, Table
from lockgen.model.build import TORCH
from lockgen.model.markers import applies
from lockgen.model.target import Target

EVERY = ":all:"


@dataclass(frozen=True)
class ToolSettings:
    constraints: tuple[Requirement, ...] = ()
    overrides: tuple[Requirement, ...] = ()
    excludes: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    """Those that are asked for any package."""
    unisolated: tuple[str, ...] = ()
    """The packages that are built in the environment itself, or EVERY."""
    matched: tuple[str, ...] = ()
    """Those that are built against the locked torch, and built again when it changes."""
    with_any_torch: Mapping[str, str] = field(default_factory=dict)
    """Those whose isolated build is given a torch of its own, with its requirement."""
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For the build of each package."""
    exclude_newer: datetime | None = None


def settings_of(manifest: Manifest, tool: ProjectTool, target: Target) -> ToolSettings:
    table = manifest.tools.get(tool, {})

    def active(texts: Iterable[Any]) -> tuple[Requirement, ...]:
        parsed = (manifest.parsed(text) for text in texts if isinstance(text, str))
        return tuple(each for each in parsed if applies(each, target))

    with well_formed(manifest.file):
        if tool == "poetry":
            general = (each for each in table.get("source", ()) if each.get("priority") != "explicit")
            return ToolSettings(indexes=tuple(each["url"] for each in general if "url" in each))
        if tool == "pdm":
            resolution = table.get("resolution", {})
            pins = ((name, str(pin)) for name, pin in resolution.get("overrides", {}).items())
            return ToolSettings(
                overrides=active(f"{name}{'==' * pin[:1].isdigit()}{pin}" for name, pin in pins if ":" not in pin),
                excludes=normalised(resolution.get("excludes", ())),
                indexes=tuple(each["url"] for each in table.get("source", ()) if "url" in each),
                unisolated=(EVERY,) if "--no-isolation" in str(table.get("options")) else (),
            )
        if tool == "pixi":
            return _of_pixi(table)
        written = [each for each in table.get("override-dependencies", ()) if isinstance(each, str)]
        dropped = {manifest.parsed(each).name for each in written} - {each.name for each in active(written)}
        matched, own_torch = [], {}
        for name, needs in table.get("extra-build-dependencies", {}).items():
            for need in ({"requirement": each} if isinstance(each, str) else each for each in needs):
                if manifest.parsed(need["requirement"]).name == TORCH and need.get("match-runtime"):
                    matched.append(canonicalize_name(name))
                elif manifest.parsed(need["requirement"]).name == TORCH:
                    own_torch[str(canonicalize_name(name))] = need["requirement"]
        indexes = [each["url"] for each in table.get("index", ()) if not each.get("explicit")]
        indexes += [*table.get("extra-index-url", ()), *table.get("find-links", ()), table.get("index-url")]
        excluded = normalised(each for each in table.get("exclude-dependencies", ()) if isinstance(each, str))
        return ToolSettings(
            active(table.get("constraint-dependencies", ())),
            active(written),
            (*sorted(dropped), *excluded),
            tuple(filter(None, indexes)),
            (EVERY,) if table.get("no-build-isolation") else normalised(table.get("no-build-isolation-package", ())),
            tuple(matched),
            own_torch,
            {canonicalize_name(name): {**each} for name, each in table.get("extra-build-variables", {}).items()},
            _moment(str(table.get("exclude-newer", ""))),
        )


def _of_pixi(pixi: Table) -> ToolSettings:
    tables = (pixi, pixi.get("workspace", pixi.get("project", {})), *pixi.get("feature", {}).values())
    options = [table.get("pypi-options", {}) for table in tables]
    unisolated = [each.get("no-build-isolation") or () for each in options]
    overridden = normalised(name for each in options for name in each.get("dependency-overrides", ()))
    return ToolSettings(
        overrides=tuple(map(Requirement, overridden)),
        indexes=tuple(filter(None, (*options[0].get("extra-index-urls", ()), options[0].get("index-url")))),
        unisolated=(EVERY,) if True in unisolated else normalised(name for each in unisolated for name in each),
    )


def _moment(text: str) -> datetime | None:
    """None also for a span such as "1 week", which moves with the day."""
    try:
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return None
    moment += timedelta(days=1) if len(text) == len("2025-01-01") else timedelta()
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
