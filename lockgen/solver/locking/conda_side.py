"""The conda packages of a spec, and the Python packages that they bring."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgen.backends.conda.solve import CondaConflict, match_spec, python_spec, solve_conda
from lockgen.model.build import TORCH, Artifact
from lockgen.model.errors import BadInput
from lockgen.model.lock import CondaPackage
from lockgen.model.origin import Conda
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.session import Session

_INDEX_NAMES = {"pytorch": TORCH}
# These come with conda's pip unasked, so they must not hold back what the Python side needs.
_REPLACEABLE = {"packaging", "pip", "setuptools", "wheel"}


def solve_conda_side(session: Session, spec: Spec, kept: Sequence[CondaPackage]) -> tuple[CondaPackage, ...]:
    if spec.target.base and spec.conda:
        raise BadInput("a spec with a base image cannot have conda packages", fix="install them in the image")
    if spec.target.base:
        return ()
    specs = [python_spec(spec.target), "pip", *spec.conda]
    cuda, channels = session.catalogue.newest_cuda(spec.target), spec.conda_channels
    try:
        return solve_conda(session, specs, spec.target, as_of=spec.as_of, prefer=kept, cuda=cuda, channels=channels)
    except CondaConflict:
        if spec.conda or not spec.as_of:
            raise
    # The date is meant for packages, and must not rule out the target's own Python.
    return solve_conda(session, specs, spec.target, prefer=kept, cuda=cuda, channels=channels)


def provided_by(session: Session, spec: Spec, packages: Sequence[CondaPackage]) -> Stack:
    """What uv must use as it is, rather than install over it."""
    builds = []
    for package in packages:
        for_python = any(match_spec(text).name.normalized == "python" for text in package.depends)
        if not for_python or package.name in _REPLACEABLE:
            continue
        name = _INDEX_NAMES.get(package.name) or canonicalize_name(package.name)
        try:
            version = Version(package.version)
        except InvalidVersion:
            continue
        artifact = Artifact(Conda(package.channel), package.filename)
        builds.append(session.catalogue.describe(name, version, artifact=artifact, platform=spec.target.platform))
    return Stack(builds)
