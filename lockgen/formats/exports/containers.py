"""A Dockerfile and an Apptainer definition. Both run `lockgen create` in the image, so they hold the whole lock."""

import json
import os
import re
import shlex
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

from lockgen.formats.exports.export import Export, Request
from lockgen.formats.foreign.limits import limit
from lockgen.formats.foreign.packages import packages_of
from lockgen.formats.names import LOCK_FILE, SPEC_FILE
from lockgen.model.errors import BadInput
from lockgen.model.lock import Resolution
from lockgen.model.problem import Problem
from lockgen.rules.rocm import is_rocm
from lockgen.runtime.files import write_atomically

HOME = "/opt/lockgen"
STAGING = ".lockgen"
_LOCKGEN, _PREFIX, _SOURCES, _CACHE = f"{HOME}/tool/bin/lockgen", f"{HOME}/env", f"{HOME}/src", f"{HOME}/cache"
# Not the slim ones: triton needs a C compiler at run time, and git requirements need git.
_IMAGES = ((Version("2.36"), "python:3.12-bookworm"), (Version("2.41"), "python:3.12-trixie"))


@dataclass(frozen=True)
class _Step:
    why: str
    copies: list[tuple[str, str]]
    commands: list[list[str]]


@dataclass(frozen=True)
class _Plan:
    image: str
    steps: list[_Step]
    run: list[str]
    verify: list[str]
    variables: dict[str, str]
    problems: list[Problem]


def export_dockerfile(request: Request) -> Export:
    plan = _plan(request)
    lines = [f"FROM {plan.image}", f"ENV LOCKGEN_CACHE_DIR={_CACHE}"]
    if not request.resolution.target.base and not (
        request.resolution.target.cpu_only or request.resolution.target.is_amd
    ):
        lines.append("ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    run = f"RUN --mount=type=cache,target={_CACHE} "
    usage = "docker build ."
    if any(not each.index.is_local for each in request.inputs.indexes):
        # A secret is in no layer, and may be left out where the index needs no login.
        run += "--mount=type=secret,id=netrc,target=/root/.netrc "
        usage += "    (for an index's login, add --secret id=netrc,src=$HOME/.netrc)"
    for step in plan.steps:
        lines += ["", f"# {step.why}", *(f"COPY {json.dumps(copy, ensure_ascii=False)}" for copy in step.copies)]
        lines.append(run + " \\\n && ".join(map(shlex.join, step.commands)))
    lines += [
        "",
        "# For whatever skips the entry point: docker exec, a Kubernetes command, a later RUN.",
        *(f'ENV {name}="{value}"' for name, value in plan.variables.items()),
        f"ENTRYPOINT {json.dumps(plan.run, ensure_ascii=False)}",
        'CMD ["bash"]',
        run + shlex.join(plan.verify),
    ]
    return request.header(usage, []) + "\n".join(lines) + "\n", plan.problems


def export_apptainer(request: Request) -> Export:
    plan = _plan(request)
    copies = [f'"{source}" "{place}"' for step in plan.steps for source, place in step.copies]
    # An Apptainer image has no layers, so only the last `create` is needed.
    commands = map(shlex.join, [*plan.steps[0].commands, *plan.steps[-1].commands, ["rm", "-rf", _CACHE]])
    sections = {
        "files": copies,
        "environment": [f'export {name}="{value}"' for name, value in plan.variables.items()],
        "runscript": ['[ "$#" -gt 0 ] || set -- bash', f'exec {shlex.join(plan.run)} "$@"'],
        "post": ["set -e", f"export LOCKGEN_CACHE_DIR={_CACHE}", *commands, shlex.join(plan.verify)],
    }
    body = "".join(f"\n%{name}\n" + "".join(f"    {line}\n" for line in lines) for name, lines in sections.items())
    gpus = "--rocm" if request.resolution.target.is_amd else "--nv"
    usage = request.header(f"apptainer build env.sif env.def && apptainer run {gpus} env.sif python", [])
    return f"Bootstrap: docker\nFrom: {plan.image}\n\n{usage}{body}", plan.problems


def _plan(request: Request) -> _Plan:
    from lockgen.runtime.self_wheel import own_wheel

    resolution, context = request.resolution, request.destination.resolve()
    packages = packages_of(resolution)
    local = {one.name: _in_context(request.folder / one.path, context) for one in packages if one.path}
    if any(one.path and one.path.startswith("/") for one in packages):
        raise BadInput("an absolute path in the spec cannot be carried into an image", fix="make it relative")
    image, folder = _image(request), _spec_folder(request, context, has_local=bool(local))
    wheel = own_wheel(context / STAGING).name
    inside = os.path.normpath(f"{_SOURCES}/{folder}")
    place = [inside, "--prefix", _PREFIX]

    def create(*without: str) -> list[list[str]]:
        left_out = (word for name in without for word in ("--without", name))
        return [[_LOCKGEN, "create", "--compile-bytecode", *place, *request.target_flags, *left_out]]

    files = [(f"{folder}/{name}", f"{inside}/{name}") for name in (SPEC_FILE, LOCK_FILE)]
    compiled = [package.name for package in packages if package.compiled and package.name not in local]
    steps = [
        _Step(
            "lockgen itself, apart from the image's packages.",
            [(f"{STAGING}/{wheel}", f"{HOME}/{wheel}")],
            _install_lockgen(wheel),
        ),
        _Step("The heavy layer, which changes only with the lock.", files, create(*compiled, *local)),
    ]
    if compiled:
        steps.append(_Step("Compile for the lock's GPUs; none is needed here.", [], create(*local)))
    if local:
        copies = [(path, os.path.normpath(f"{_SOURCES}/{path}")) for path in sorted(set(local.values()))]
        steps.append(_Step("Local projects come last, since they change most often.", copies, create()))
    notes = [limit(f"build it from {context}, which now holds lockgen's own wheel in {STAGING}/", severity="note")]
    if compiled and is_rocm(resolution.stack.torch) and not resolution.target.base:
        notes.append(
            limit(f"{image} has no hipcc to compile {compiled[0]} with: start FROM one of AMD's rocm/dev images")
        )
    return _Plan(
        image, steps, [_LOCKGEN, "run", *place, "--"], [_LOCKGEN, "verify", *place], _variables(resolution), notes
    )


def _variables(resolution: Resolution) -> dict[str, str]:
    """What activation sets, as far as the lock alone tells. Docker and sh expand these alike."""
    is_layer, guard = resolution.target.base is not None, f"file://{_PREFIX}/.lockgen/constraints.txt"
    conda = _PREFIX if not is_layer else f"{_PREFIX}/opt/conda" if resolution.conda else None
    cuda = f"{_PREFIX}/opt/cuda" if resolution.runtime_toolchain else None
    homes = dict.fromkeys(filter(None, (cuda, _PREFIX, conda)))
    variables = {"PATH": "".join(f"{home}/bin:" for home in homes) + "${PATH}", "PYTHONNOUSERSITE": "1"}
    variables |= {"CONDA_PREFIX": conda, "CONDA_DEFAULT_ENV": conda.rpartition("/")[2]} if conda else {}
    variables |= {"CUDA_HOME": cuda} if cuda and resolution.stack.cuda else {}
    # An image's own PIP_CONSTRAINT would override the guard in pip.conf.
    variables |= {"VIRTUAL_ENV": _PREFIX, "PIP_CONSTRAINT": f"{guard} ${{PIP_CONSTRAINT:-}}"} if is_layer else {}
    return variables | {"UV_CONSTRAINT": guard}


def _install_lockgen(wheel: str) -> list[list[str]]:
    """Through uv, since many images' Python cannot make a virtual environment."""
    uv = f"{HOME}/uv/bin/uv"
    return [
        ["python3", "-m", "pip", "install", "--no-cache-dir", "--target", f"{HOME}/uv", f"uv=={version('uv')}"],
        [uv, "venv", "--no-cache", "--no-python-downloads", "--python", ">=3.10", f"{HOME}/tool"],
        [uv, "pip", "install", "--no-cache", "--compile-bytecode", "--python", f"{HOME}/tool", f"{HOME}/{wheel}"],
        ["rm", "-r", f"{HOME}/uv"],
    ]


def _image(request: Request) -> str:
    target = request.resolution.target
    if not target.platform.is_linux:
        raise BadInput(f"there are no container images for {target.platform}", fix="pass --target with a Linux target")
    image = target.base or next((name for glibc, name in _IMAGES if not target.glibc or target.glibc <= glibc), None)
    if image is None:
        raise BadInput(f"lockgen knows no image with glibc {target.glibc}", fix="lower glibc in the spec, or set base")
    return image


def _spec_folder(request: Request, context: Path, *, has_local: bool) -> str:
    """The builder sees only the context, so a spec from elsewhere, such as a shipped one, is copied into it."""
    folder = request.folder.resolve()
    if has_local or folder.is_relative_to(context):
        return _in_context(folder, context)
    copy = context / STAGING / folder.name
    for name in (SPEC_FILE, LOCK_FILE):
        write_atomically(copy / name, (folder / name).read_bytes())
    return _in_context(copy, context)


def _in_context(path: Path, context: Path) -> str:
    if not path.resolve().is_relative_to(context):
        raise BadInput(
            f"{path.resolve()} lies outside {context}, and the image builder will not see it",
            fix="write the export in a folder that holds both the spec and its local projects",
        )
    relative = str(path.resolve().relative_to(context))
    # Both builders expand variables and patterns in a file name, quoted or not.
    if not re.fullmatch(r"[\w.][\w./+@, -]*", relative):
        raise BadInput(f"an image builder would misread the path {relative!r}", fix="rename it")
    return relative
