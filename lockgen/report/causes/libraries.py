"""The wording of what the rules find among CUDA libraries and shared files."""

import shlex

from lockgen.model.build import Build
from lockgen.model.causes import libraries
from lockgen.model.problem import Cause
from lockgen.report.wording import Wording, listed

_FIND_SITE = """site=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')\n"""


def word(cause: Cause) -> Wording:
    match cause:
        case libraries.UnmetLibraries(build, names, rival, is_system_known, needs_path):
            found = f"but {_with_origin(rival[0])} has {rival[1]}" if rival else "which no package here provides"
            if is_system_known:
                effect = "The system has none either, so it cannot use the GPU."
            else:
                effect = f"It cannot use the GPU unless the system has {'them' if names[1:] else 'that'}."
            message = f"{_with_origin(build)} needs {_some(names)}, {found}. {effect}"
            message += " A wheel's copy must be on LD_LIBRARY_PATH, where `lockgen create` puts it." * needs_path
            return Wording(message, f"install {listed(names)} on the system, or with conda")
        case libraries.UnreachedLibraries(build, names, folders):
            them = "them" if names[1:] else "it"
            path = ":".join(("" if each.startswith("/") else '"$site"/') + shlex.quote(each) for each in folders)
            return Wording(
                f"{build} needs {_some(names)}, and does not look in the wheels that hold {them}. "
                f"It can use the GPU only if something else has loaded {them} first.",
                _FIND_SITE * ('"$site"' in path)
                + f'export LD_LIBRARY_PATH={path}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"',
            )
        case libraries.CudaNeedsDriver(build, cuda, needed, driver):
            return Wording(
                f"{_with_origin(build)} is built for CUDA {cuda}, which needs driver {needed} or newer. "
                f"With driver {driver} it finds no GPU."
            )
        case libraries.CudaDroppedGpus(build, cuda, gpus):
            return Wording(f"{_with_origin(build)} is built for CUDA {cuda}, which no longer supports {listed(gpus)}.")
        case libraries.NoGpuPlugin(build):
            return Wording(f"{build} comes without its CUDA plugin, so it will run on the CPU.")
        case libraries.SharedFiles():
            for_cudas = all(each.libraries and each.libraries.cuda for each in (cause.owner, cause.other))
            advice = "choose packages that are built for one CUDA" if for_cudas else f"keep only {cause.owner.name}"
            return Wording(_shared(cause), advice)
    raise NotImplementedError(cause)


def _some(names: tuple[str, ...]) -> str:
    return listed([*names[:2], f"{len(names) - 2} more"] if names[3:] else names)


def _with_origin(build: Build) -> str:
    request = build.libraries.request if build.libraries else None
    if request is None or request.name == build.name:
        return str(build)
    extras = f"[{','.join(sorted(request.extras))}]" if request.extras else ""
    return f"{build} (from {request.name}{extras})"


def _shared(cause: libraries.SharedFiles) -> str:
    owner, other, user = _with_origin(cause.owner), _with_origin(cause.other), cause.needed_by
    harm = "removing one breaks both"
    if user and user.name == cause.owner.name:
        harm = f"with the copy of {cause.other.name}, {user.name} cannot use the GPU"
    elif user:
        harm = f"{user} needs the copy of {cause.owner.name}"
    if cause.is_kept is False:
        return f"{other} has overwritten {cause.file} of {owner}; {harm}."
    order = " The one that is installed last wins" if cause.is_kept is None else " One has overwritten the other"
    if user and user.name == cause.owner.name and cause.is_kept is None:
        harm += ". `lockgen create` installs it last; pip and uv keep to no order"
    return f"{owner} and {other} own the same files, such as {cause.file}.{order}, and {harm}."
