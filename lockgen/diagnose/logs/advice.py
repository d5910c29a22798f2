"""The fix for an extension that does not fit, from the catalogue alone."""

import shlex
from dataclasses import replace

from packaging.version import Version

from lockgen.diagnose.logs.facts import LogFacts
from lockgen.model.build import TORCH, Build, BuiltFor
from lockgen.model.problem import errors_in
from lockgen.model.target import Target
from lockgen.report.findings import word_fix
from lockgen.rules.audit import audit_build
from lockgen.rules.fixes import extension_fix

NEWER_LIBSTDCXX = "conda install -c conda-forge libstdcxx-ng  # in a conda environment; elsewhere, update libstdc++6"
_REINSTALL = "pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation"
_DOCTOR = "lockgen doctor --fix  # in that environment: finds the smallest repair"


def fitting_build(
    facts: LogFacts, name: str | None, torch: Build | None, near: int, glibc: Version | None = None
) -> str:
    """Commands, of which any one is enough."""
    if name is None:
        return _DOCTOR
    # Without its Python no wheel is named, but any Python's wheels tell which versions there are.
    python, gpus = facts.python(near), (facts.gpu,) if facts.gpu else None
    target = Target(python or Version("3.11"), facts.platform, glibc or facts.glibc, None, gpus)
    known = _for_torch(facts, name, torch, target, near) if torch else None
    if known and (python or ".whl" not in known) and known.strip('"').rpartition("/")[2].lower() not in _wheels(facts):
        return f"{known}\n# or\n{_DOCTOR}"

    ways = []
    row = facts.catalogue.package(name, facts.version(name, near))
    is_snapshot = torch is not None and torch.torch is not None and torch.torch.kind in ("vendor", "nightly")
    if row and row.build:
        if glibc and (older := _newest_for(facts, name, replace(target, gpus=None))):
            ways.append(f"{_REINSTALL} {name}=={older}")
        forced = "".join(f"{variable}={value} " for variable, value in row.build.force_compile.items())
        source = "." if row.unrelated_on_index else name
        ways.append(f"{forced}{_REINSTALL} {source}  # compiles it for the torch that is there")
    else:
        if torch and not is_snapshot:
            ways.append(
                f"lockgen solve torch=={_plainest(facts, torch)} {shlex.quote(name)}  # names a build that fits"
            )
        if is_snapshot or row is None:
            ways.append(f"{_REINSTALL} .  # in the source of {name}, after deleting its build folder")
    return "\n# or\n".join([*ways, _DOCTOR])


def _plainest(facts: LogFacts, torch: Build) -> Version:
    """The default index's build calls itself 2.7.0+cu126 too, but only the PyTorch index lists that version."""
    default = facts.catalogue.describe(TORCH, Version(torch.version.public), platform=facts.platform)
    return default.version if default.torch == torch.torch else torch.version


def _for_torch(facts: LogFacts, name: str, torch: Build, target: Target, near: int) -> str | None:
    version = facts.version(name, near) or _newest_for(facts, name, target)
    row = facts.catalogue.package(name, version)
    if row is None or (version is None and row.build):
        return None
    # Nothing is known of the installed binary, so no other variant of torch can be said to suit it.
    unknown = Build(name, version or Version("0"), built_for=BuiltFor(Version("0")), compiled=True)
    fix = extension_fix(unknown, torch, target, facts.catalogue)
    return word_fix(fix, "pip") if fix else None


def _newest_for(facts: LogFacts, name: str, target: Target) -> Version | None:
    wheels = facts.catalogue.release_wheels(name, target)
    return next((each.version for each in wheels if not errors_in(audit_build(each, target, facts.catalogue))), None)


def _wheels(facts: LogFacts) -> set[str]:
    """The files that the text names, which are the ones that failed."""
    ends = (
        part.rsplit(None, 1)[-1].rpartition("/")[2] for part in facts.lower.split(".whl")[:-1] if part[-200:].strip()
    )
    return {f"{end.replace('+', '%2b')}.whl" for end in ends}
