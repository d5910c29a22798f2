"""The files that uv has named in this run. Their URLs and dates spare a listing for each package of a stack."""

from lockgen.model.build import Artifact
from lockgen.model.source import IndexFile
from lockgen.runtime.runtime import Runtime


def seen_files(runtime: Runtime) -> dict[Artifact, IndexFile]:
    return runtime.once("seen files", dict)
