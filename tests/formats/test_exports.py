import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from uv import find_uv_bin

from lockgen.formats.exports.containers import HOME
from tests.support.containers import build_image


def install(mixed, file, *pip_options):
    """With stock uv, and with stock pip."""
    by_uv, by_pip = mixed.venv("by-uv"), mixed.venv("by-pip")
    mixed.tool(find_uv_bin(), "pip", "install", "--python", by_uv, "-r", file)
    mixed.tool(sys.executable, "-m", "pip", "--python", by_pip, "install", "--no-compile", *pip_options, "-r", file)
    return mixed.installed(by_uv), mixed.installed(by_pip)


@pytest.mark.parametrize(("kind", "file"), [("pylock", "out/pylock.toml"), ("requirements", "requirements.txt")])
def test_pip_and_uv_install_an_export_with_its_hashes(mixed, kind, file):
    mixed.solve("paired==2.5.1", "alpha<2", f"labelled @ {mixed.wheel_url}")
    assert mixed.call("export", "toy", "--format", kind, "-o", file, "--json").json["findings"] == []
    wheels = mixed.without("archive", "checkout", "plain", "trainer")
    assert install(mixed, file) == (wheels, wheels)
    mixed.index.fail("/files/torch", "corrupt")
    with pytest.raises(AssertionError, match=r"(?i)hash mismatch|CRC"):
        mixed.tool(find_uv_bin(), "pip", "install", "--no-cache", "--python", mixed.venv("other"), "-r", file)


@pytest.mark.real
def test_a_pylock_holds_every_kind_of_source(mixed):
    mixed.solve()
    (finding,) = mixed.call("export", "toy", "--format", "pylock", "-o", "out/pylock.toml", "--json").json["findings"]
    assert "--no-require-hashes" in finding["fix"]
    assert install(mixed, "out/pylock.toml", "--no-require-hashes") == (mixed.everything, mixed.everything)


@pytest.mark.real
def test_what_requirements_cannot_hold_comes_with_a_command_that_adds_it(mixed):
    mixed.add_extension()
    mixed.solve(*mixed.downloaded, *mixed.checked_out, *mixed.local, "ext", more="[build.ext]")
    result = mixed.call("export", "toy", "--format", "requirements")
    Path("requirements.txt").write_text(result.stdout)
    hashed = mixed.without("archive", "checkout", "trainer")
    assert install(mixed, "requirements.txt", "--no-deps") == (hashed, hashed)
    assert result.stderr.count("requirements.txt leaves out") == result.stdout.count("requirements.txt leaves out") == 4
    pip = shlex.join([sys.executable, "-m", "pip", "--python", "by-pip"])
    for line in result.stderr.splitlines():
        if line.startswith("  fix: "):
            mixed.tool("bash", "-c", f'pip() {{ {pip} "$@"; }}; {line.removeprefix("  fix: ")}')
    assert mixed.installed(Path("by-pip").absolute()).items() >= (mixed.everything | {"ext": "1.0"}).items()


def test_environment_yml_pins_both_sides(mixed):
    mixed.add_extension()
    mixed.solve("ext", "torch==2.5.1", "-e ../../my src", more="[build.ext]")
    result = mixed.call("export", "toy", "--format", "environment-yml")
    *conda, pip = yaml.safe_load(result.stdout)["dependencies"]
    assert "pip=1.0=0" in conda
    assert pip == {"pip": ["alpha==2.0", "torch==2.5.1", "-e './my src'"]}
    assert "leaves out ext" in result.stderr


def test_a_stale_lock_is_not_exported(mixed):
    mixed.lock("alpha==1.0")
    mixed.write_spec("alpha==2.0")
    result = mixed.call("export", "toy", "--format", "pylock", status=1)
    assert (result.stdout, "lockgen lock toy" in result.stderr) == ("", True)


def test_the_dockerfile_puts_the_heavy_layers_first_and_ends_with_verify(mixed):
    mixed.add_extension()
    mixed.solve("ext", "-e ../../my src", more="[build.ext]")
    lines = mixed.call("export", "toy", "--format", "dockerfile").stdout.splitlines()
    steps = [
        line.partition(f"--prefix {HOME}/env")[2] if line[0] == "R" else line[:14]
        for line in lines
        if " create " in line or 'COPY ["my' in line
    ]
    assert steps == [" --without ext --without trainer", " --without trainer", 'COPY ["my src"', ""]
    assert " verify " in lines[-1]
    assert all(Path(json.loads(line[5:])[0]).exists() for line in lines if line.startswith("COPY"))
    outside = mixed.call("export", "toy", "--format", "dockerfile", "-o", "envs/toy/Dockerfile", status=2)
    assert "lies outside" in outside.stderr


@pytest.mark.real
@pytest.mark.parametrize("kind", ["dockerfile", "apptainer"])
def test_the_recipes_commands_make_the_environment(mixed, tmp_path, kind):
    mixed.add_extension()
    mixed.solve(*mixed.downloaded, *mixed.checked_out, *mixed.local, "ext", more="[build.ext]")
    text = mixed.call("export", "toy", "--format", kind).stdout
    image = tmp_path / "image"
    mixed.tool(sys.executable, "-m", "venv", image)
    inside = os.environ | {"PATH": f"{image}/bin:/usr/bin:/bin", "LOCKGEN_CACHE_DIR": f"{image}/opt/cache"}
    with_real_index = {name: value for name, value in inside.items() if mixed.index.url != value}
    entry = build_image(text, image / "opt", inside, with_real_index)
    shutil.rmtree(image / "opt/cache", ignore_errors=True)
    shutil.rmtree(tmp_path / "my src")
    assert mixed.installed(image / "opt/env") == mixed.everything | {"ext": "1.0"}
    assert mixed.tool(*entry, "python", "-c", "import ext, trainer; print(ext.BUILT_FOR)", env=inside) == "2.5.1\n"
