"""A hashed requirements file, and an environment.yml."""

import shlex
from collections.abc import Mapping

from lockgen.formats.exports.export import Export, Request
from lockgen.formats.foreign.limits import beyond_python, left_out, limit
from lockgen.formats.foreign.packages import PipPackage, build_tools_of, packages_of, urls_of
from lockgen.model.errors import BadInput
from lockgen.model.origin import FROM_DEFAULT_INDEX, is_editable
from lockgen.model.problem import Problem


def export_requirements(request: Request) -> Export:
    """Once one line has a hash, pip wants one on every line, which rules out git and local projects."""
    file, packages = "requirements.txt", packages_of(request.resolution)
    urls = _off_index_urls(request, packages)
    held = [package for package in packages if package.artifact.is_download and not package.needs_torch_to_build]
    problems = [*beyond_python(file, request.inputs, request.resolution)]
    problems += [install_afterwards(file, request, one, urls) for one in packages if one not in held]
    lines = [f"{_requirement(request, one, urls)} --hash=sha256:{one.artifact.sha256}\n" for one in held]
    return request.header(f"pip install --no-deps -r {file}", problems) + "".join(lines), problems


def export_environment_yml(request: Request) -> Export:
    import yaml

    file, resolution, packages = "environment.yml", request.resolution, packages_of(request.resolution)
    if not resolution.conda:
        raise BadInput(f"an {file} cannot describe a layer on {resolution.target.base}", fix="--format dockerfile")
    urls = _off_index_urls(request, packages)
    problems = [limit(f"{file} pins versions but not hashes; conda-lock.yml has both", severity="note")]
    problems += beyond_python(file, request.inputs, resolution, holds_conda=True)
    problems += [install_afterwards(file, request, one, urls) for one in packages if one.needs_torch_to_build]
    pip = [_line(request, package, urls) for package in packages if not package.needs_torch_to_build]
    channels = dict.fromkeys((*request.inputs.conda_channels, *(one.channel for one in resolution.conda)))
    document = {
        "name": request.folder.resolve().name,
        "channels": [*channels, "nodefaults"],
        "dependencies": [
            *(
                f"{one.channel}::" * (len(channels) > 1) + f"{one.name}={one.version}={one.build}"
                for one in resolution.conda
            ),
            *([{"pip": pip}] if pip else []),
        ],
    }
    text = yaml.safe_dump(document, sort_keys=False, width=10_000)
    return request.header(f"conda env create -f {file}", problems) + text, problems


def install_afterwards(file: str, request: Request, package: PipPackage, urls: Mapping[str, str]) -> Problem:
    """The warning for a package that is left out, with the command that adds it."""
    words = ["pip", "install", "--no-deps", *(["-e"] if is_editable(package.origin) else [])]
    words.append(_requirement(request, package, urls))
    if not package.needs_torch_to_build or package.recipe is None:
        return left_out(file, package, fix=shlex.join(words))
    elsewhere = build_tools_of([package])
    placed = {one.name: _requirement(request, one, urls_of(request.session, elsewhere)) for one in elsewhere}
    tools = [placed.get(tool.name, f"{tool.name}=={tool.version}") for tool in package.recipe.requires]
    variables = "".join(f"{name}={shlex.quote(text)} " for name, text in package.recipe.env.items())
    words[3:3] = ["--no-build-isolation", "--no-cache-dir"]
    steps = [*([shlex.join(["pip", "install", *tools])] if tools else []), variables + shlex.join(words)]
    return left_out(file, package, fix=" && ".join(steps))


def _off_index_urls(request: Request, packages: list[PipPackage]) -> dict[str, str]:
    return urls_of(request.session, [package for package in packages if package.origin != FROM_DEFAULT_INDEX])


def _requirement(request: Request, package: PipPackage, urls: Mapping[str, str]) -> str:
    if package.path:
        return request.path_to(package.path)
    if package.origin == FROM_DEFAULT_INDEX:
        return f"{package.name}=={package.version}"
    return f"{package.name} @ {package.direct(urls[package.name])}"


def _line(request: Request, package: PipPackage, urls: Mapping[str, str]) -> str:
    requirement = _requirement(request, package, urls)
    return f"-e {shlex.quote(requirement)}" if is_editable(package.origin) else requirement
