"""Giving every artifact of a lock its hash."""

from dataclasses import replace

from packaging.utils import parse_wheel_filename

from lockgen.artifacts import fetch_artifact
from lockgen.model.build import Build
from lockgen.model.markers import wheel_rank
from lockgen.model.origin import Local, Url
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.session import Session
from lockgen.solver.options import Options


def lacks_hash(build: Build) -> bool:
    return bool(build.artifact and build.artifact.is_download and not build.artifact.sha256)


def with_hash(session: Session, spec: Spec, options: Options, build: Build) -> Build:
    """What the lock already has outranks what an index says now. A file that nobody has hashed is downloaded."""
    build = _as_locked(build, options.previous.get(build.name), spec, options)
    if not (build.artifact and lacks_hash(build)):
        return build
    artifact = build.artifact
    file = session.once(f"hashed {artifact}", lambda: fetch_artifact(session, build.name, artifact))
    return replace(build, artifact=replace(artifact, sha256=file.parent.name, size=file.stat().st_size))


def with_hashes(session: Session, spec: Spec, options: Options, stack: Stack) -> Stack:
    return Stack(with_hash(session, spec, options, build) for build in stack.values())


def _as_locked(build: Build, locked: Build | None, spec: Spec, options: Options) -> Build:
    now, then = build.artifact, locked.artifact if locked else None
    if not (locked and now and then and then.sha256) or build.name in options.upgrade:
        return build
    if (locked.version, then.origin) != (build.version, now.origin):
        return build
    if isinstance(now.origin, Local) or (isinstance(now.origin, Url) and now.sha256):
        return build
    if now.filename == then.filename:
        return replace(build, artifact=then)
    # Another wheel of the same release may have been uploaded since.
    still_fits = then.is_wheel and wheel_rank(parse_wheel_filename(then.filename or "")[3], spec.target) is not None
    if now.is_wheel and still_fits and not (build.built_for or build.torch):
        return replace(build, artifact=then, glibc=locked.glibc)
    return build
