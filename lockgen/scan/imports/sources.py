"""Where the Python code of a build, or of a release on the index, can be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.version import Version

from lockgen.artifacts import artifact_url, fetch_artifact
from lockgen.backends.git import checkout_artifact
from lockgen.indexes.seen import seen_files
from lockgen.model.build import Artifact, Build
from lockgen.model.errors import Unreachable
from lockgen.model.origin import FROM_DEFAULT_INDEX, Conda, FromImage, Git, Local, Url
from lockgen.model.source import IndexFile
from lockgen.scan.imports.files import Files, ProjectFiles, SdistFiles, UnreadableFiles
from lockgen.scan.imports.wheel import WheelFiles
from lockgen.session import Session

LARGEST_SDIST = 100 * 2**20


def files_of(session: Session, build: Build, folder: Path) -> Files | None:
    """None where they are unknown. A local path starts at `folder`."""
    artifact = build.artifact
    match build.origin:
        case Conda() | FromImage():
            return None
        case Local(path) if (folder / path).is_dir():
            return ProjectFiles(folder / path)
        case Local(path) if (file := folder / path).is_file():
            return WheelFiles.local(file) if file.suffix == ".whl" else SdistFiles(file.read_bytes)
        case Git(commit=str()) if artifact:
            project = ProjectFiles(checkout_artifact(session, artifact))
            project.own_code = False
            return project
        case Url() if artifact and not (build.built_for or build.torch):
            return remote_files(session, build.name, artifact)
        case Local() | Git():
            return None
    # Builds of one release for another CUDA, torch or platform have the same Python code.
    listed = file_on_index(session, build)
    return remote_files(session, build.name, listed.artifact) if listed else None


def file_on_index(session: Session, build: Build) -> IndexFile | None:
    if build.artifact and (seen := seen_files(session).get(build.artifact)):
        return seen
    version = Version(build.version.public)
    release = [each for each in session.source().files(build.name) if Version(each.version.public) == version]
    return max(release, key=lambda each: (each.filename == build.filename, likeness(each)), default=None)


def likeness(file: IndexFile) -> tuple[bool, bool, bool, str]:
    """How well a file stands for its release."""
    return file.filename.endswith("any.whl"), "linux" in file.filename, file.is_wheel, file.filename


def remote_files(session: Session, name: str, artifact: Artifact) -> Files | None:
    """One for the whole run, so that no wheel's directory is fetched twice."""
    return session.once(f"remote files {artifact}", lambda: _remote_files(session, name, artifact))


def _remote_files(session: Session, name: str, artifact: Artifact) -> Files | None:
    @contextmanager
    def reaching() -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            # An outage of the index must not pass for a stack with nothing wrong.
            if artifact.origin == FROM_DEFAULT_INDEX:
                raise
            raise UnreadableFiles(str(error)) from error

    @reaching()
    def read(first: int, last: int) -> tuple[int, bytes, int]:
        return session.http.read_range(artifact_url(session, name, artifact), first, last)

    @reaching()
    def download() -> bytes:
        return fetch_artifact(session, name, artifact).read_bytes()

    if not artifact.is_wheel:
        return SdistFiles(download, artifact.sha256) if (artifact.size or 0) <= LARGEST_SDIST else None
    try:
        return WheelFiles(lambda first, last: read(first, last)[1], artifact.size or read(0, 0)[2], artifact.sha256)
    except UnreadableFiles:
        return None
