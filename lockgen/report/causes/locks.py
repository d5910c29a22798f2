"""The wording of `model/causes/locks.py`. Each of those causes holds another, which ends the message."""

from lockgen.model.causes.locks import InTarget, NoRecipe, NoRuntimeToolchain, NoUvLock, UnreachableFile
from lockgen.report.wording import Wording, wording_of


def word(cause: InTarget | NoRecipe | NoRuntimeToolchain | NoUvLock | UnreachableFile) -> Wording:
    match cause:
        case InTarget(target):
            start = f"for the target {target}"
        case NoRecipe(build, prebuilt=True):
            start = f"{build} is prebuilt, but `create --build {build.name}` will not work"
        case NoRecipe(build):
            start = f"{build} must be built from source, but cannot be"
        case NoRuntimeToolchain(build):
            start = f"{build} compiles at run time, and will need a CUDA toolkit of your own"
        case NoUvLock():
            start = "uv.lock was not written"
        case UnreachableFile(name):
            start = f"{name} is unreachable, so nothing was changed"
    inner = wording_of(cause.cause)
    return inner._replace(message=f"{start}: {inner.message}")
