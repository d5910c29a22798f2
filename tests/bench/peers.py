"""r1v as uv, conda-lock and micromamba take it, each with its best settings."""

import json
import shutil
import sys
from pathlib import Path

import tomlkit
import yaml
from uv import find_uv_bin

from lockgen.backends.conda.channel import package_path, public_channel_url
from lockgen.indexes.metadata import read_metadata

UV = find_uv_bin()


def micromamba():
    return shutil.which("micromamba") or sys.exit("the benchmark needs micromamba on PATH")


def uv_lock(session, spec, lock, folder):
    """Told the sdists' metadata and to cache the index, so that it builds nothing and fetches nothing twice."""
    known = []
    for name in lock.recipes:
        version = lock.stack[name].version
        sdist = next(each for each in session.source().files(name) if each.version == version and not each.is_wheel)
        requires = list(read_metadata(session, sdist).requires)
        known.append({"name": name, "version": str(version), "requires-dist": requires})
    project = {
        "name": "r1v",
        "version": "0",
        "requires-python": f"=={spec.target.python_minor}.*",
        "dependencies": list(map(str, spec.requires)),
    }
    settings = {
        "package": False,
        "exclude-newer": spec.as_of.isoformat(),
        "environments": ["sys_platform == 'linux' and platform_machine == 'x86_64'"],
        "dependency-metadata": known,
    }
    folder.mkdir()
    text = tomlkit.dumps({"project": project, "tool": {"uv": settings}})
    (folder / "pyproject.toml").write_text(f"{text}\n{session.uv.index_config('tool.uv.index')}")
    return [UV, "lock", "--project", folder]


def conda_lock(spec, folder):
    """Spared flash-attn, whose setup.py it would run. It has no as-of, so it solves for today."""
    requires = [str(each) for each in spec.requires if each.name != "flash-attn"]
    dependencies = [f"python={spec.target.python_minor}", "pip", {"pip": requires}]
    folder.mkdir()
    source = {"channels": ["conda-forge", "nodefaults"], "platforms": ["linux-64"], "dependencies": dependencies}
    (folder / "environment.yml").write_text(yaml.safe_dump(source))
    (folder / "names.json").write_text(json.dumps({}))
    return [
        *(Path(sys.executable).with_name("conda-lock"), "lock", "--conda", micromamba(), "--micromamba"),
        *("--file", folder / "environment.yml", "--lockfile", folder / "conda-lock.yml"),
        *("--pypi_to_conda_lookup_file", (folder / "names.json").as_uri()),
    ]


def micromamba_create(session, packages, prefix):
    """From an explicit list, so that it solves nothing."""
    listing = prefix.with_suffix(".txt")
    channel = public_channel_url()
    listing.write_text("@EXPLICIT\n" + "".join(f"{channel}/{package_path(each)}#{each.md5}\n" for each in packages))
    return [micromamba(), "create", "--yes", "--quiet", "--prefix", prefix, "--file", listing]
