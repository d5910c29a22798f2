import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from conda_lock.lockfile.v1.models import Lockfile
from uv import find_uv_bin

from lockgen.formats.lock_format import read_lock
from lockgen.model.build import Artifact
from tests.support.repositories import write_files
from tests.support.wheels import LINUX, make_wheel

FILES = {"env.toml", "lockgen.lock", "pyproject.toml", "uv.lock", "conda-lock.yml"}


def test_uv_sync_installs_what_create_does(mixed):
    findings = mixed.solve().json["findings"]
    assert {one["package"] for one in findings if "conda-lock.yml leaves out" in one["message"]} == {
        "archive",
        "trainer",
    }
    assert [one["package"] for one in findings if "micromamba cannot read" in one["message"]] == ["checkout"]
    assert set(mixed.files()) == FILES
    assert Lockfile.model_validate(yaml.safe_load(mixed.files()["conda-lock.yml"])).package
    mixed.tool(find_uv_bin(), "sync", "--locked", "--python", sys.executable, cwd=mixed.folder)
    mixed.create()
    assert mixed.installed(mixed.folder / ".venv") == mixed.installed(mixed.prefix) == mixed.everything


def test_uv_builds_an_extension_against_the_locked_torch(mixed):
    mixed.add_extension()
    result = mixed.solve("ext", "torch==2.5.1", more="[build.ext]\nenv = { AT_IMPORT = 'X = 1' }")
    assert "conda-lock.yml leaves out ext: its build imports torch" in result.stdout
    mixed.tool(find_uv_bin(), "sync", "--locked", "--python", sys.executable, cwd=mixed.folder)
    assert mixed.tool(mixed.folder / ".venv/bin/python", "-c", "import ext; print(ext.BUILT_FOR, ext.X)") == "2.5.1 1\n"


def test_every_edit_of_another_tools_file_is_drift(mixed):
    mixed.solve()
    lock, texts = read_lock(mixed.folder).pick(), mixed.files()
    wheel, sdist = (
        lock.stack["alpha"].artifact.sha256,
        mixed.index.projects["alpha"]["alpha-1.0.tar.gz"]["hashes"]["sha256"],
    )
    edits = [
        ("pyproject.toml", "torch==2.5.1", "torch==2.6.0", "torch"),
        ("pyproject.toml", '"torch==2.5.1",', '"torch==2.5.1", "beta",', "beta"),
        ("pyproject.toml", '"plain==1.0",', "", "plain"),
        ("pyproject.toml", mixed.wheel_hash, "0" * 64, "labelled"),
        ("pyproject.toml", mixed.commit, "0" * 40, "checkout"),
        ("pyproject.toml", ", editable = true", "", "trainer"),
        ("pyproject.toml", "package = false", 'package = false\noverride-dependencies = ["torch"]', None),
        ("pyproject.toml", r"\[tool.uv\]", "[tool.uv", None),
        ("uv.lock", r'(?<=package\]\]\nname = "torch"\nversion = )"2.5.1"', '"2.6.0"', "torch"),
        ("uv.lock", 'version = "2.5.1"', 'version = "2.6.0"', "paired"),
        ("uv.lock", '(?<="torch", specifier = )"==2.5.1"', '"==2.6.0"', "torch"),
        ("conda-lock.yml", r"(?s)\A.*", "", None),
        ("uv.lock", wheel, wheel[:-1] + ("0" if wheel[-1] != "0" else "1"), "alpha"),
        ("uv.lock", sdist, "0" * 64, "alpha"),
        ("uv.lock", f', hash = "sha256:{wheel}"', "", "alpha"),
        ("uv.lock", r'(?s)\[\[package\]\]\nname = "plain".*?\n\n', "", "plain"),
        ("uv.lock", r'    \{ name = "plain" \},\n', "", "plain"),
        ("uv.lock", r"\Z", '\n[[package]]\nname = "beta"\nversion = "1.0"\nsource = { registry = "x" }', "beta"),
        ("uv.lock", f"#{mixed.commit}", "#" + "0" * 40, "checkout"),
        ("uv.lock", r"(?s)\A.*", "", None),
        ("conda-lock.yml", "version: 2.5.1", "version: 2.6.0", "paired"),
        ("conda-lock.yml", "alpha-1.0-py3", "alpha-2.0-py3", "alpha"),
        ("conda-lock.yml", wheel, "0" * 64, "alpha"),
        ("conda-lock.yml", lock.conda[0].md5, "0" * 32, lock.conda[0].name),
        ("conda-lock.yml", r"(?s)- name: plain\n.*?optional: false\n", "", "plain"),
        ("conda-lock.yml", "- name: plain\n", "- name: plain\n  source: {type: url, url: other}\n", "plain"),
        ("conda-lock.yml", "category: main", "category: dev", lock.conda[0].name),
        ("conda-lock.yml", "package:", "package: [", None),
    ]
    for name, pattern, replacement, package in edits:
        text, count = re.subn(pattern, replacement, texts[name], count=1)
        assert count, pattern
        (mixed.folder / name).write_text(text)
        errors = mixed.check(status=1).errors
        assert {(one["code"], one["file"]) for one in errors} == {("drift", f"envs/toy/{name}")}, pattern
        assert package in {one["package"] for one in errors}, pattern
        (mixed.folder / name).write_text(texts[name])
    for name in FILES - {"env.toml"}:
        (mixed.folder / name).write_text(texts[name].replace(wheel, "0" * 64))
    mixed.solve()
    assert mixed.files() == texts


def test_another_mirror_comments_and_absence_are_not_drift(mixed):
    mixed.solve(*mixed.downloaded)
    for name, text in mixed.files().items():
        if name not in ("env.toml", "lockgen.lock"):
            moved = re.sub(r"http://127.0.0.1:\d+", "https://mirror.example/elsewhere", text)
            (mixed.folder / name).write_bytes(f"# a note\n{moved}".replace("\n", "\r\n").encode())
    mixed.index.requests.clear()
    mixed.server.requests.clear()
    assert mixed.check().errors == []
    for name in ("pyproject.toml", "conda-lock.yml", "uv.lock"):
        (mixed.folder / name).unlink()
        assert mixed.check().errors == []
    assert mixed.index.requests == mixed.server.requests == []
    (mixed.folder / "lockgen.lock").unlink()
    assert mixed.check(status=1).errors[0]["fix"] == "lockgen lock toy"


def test_a_lock_that_fails_the_rules_fails_the_check(mixed, catalogue_rows):
    mixed.solve("torch==2.5.1")
    catalogue_rows(
        'forget = ["torch"]\n[[bound]]\npackage = "torch"\nversions = "==2.5.1"\ndependency = "torch"\nrequires = ">=3"'
    )
    assert mixed.check(status=1).errors[0]["code"] == "known-conflict"


def test_other_peoples_files_are_left_alone(mixed):
    theirs = {
        "pyproject.toml": '[project]\nname = "mine"\nversion = "1"\n',
        "uv.lock": "version = 1\n",
        "conda-lock.yml": "a: 1\n",
    }
    write_files(mixed.folder, theirs)
    assert mixed.solve("alpha", "-e .").stdout.count("was not written: lockgen did not write") == 2
    assert theirs.items() < mixed.files().items()
    assert [one["severity"] for one in mixed.check().json["findings"]] == ["warning"] * 3


def test_a_failure_leaves_the_old_files(mixed, monkeypatch, cache_dir):
    mixed.solve("alpha")
    before = mixed.files()
    (mixed.folder / "uv.lock").write_text(before["uv.lock"] + "# changed\n")
    before = mixed.files()
    shutil.rmtree(cache_dir / "uv")
    mixed.index.fail("/simple/", 500)
    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    mixed.solve("alpha", status=3)
    assert mixed.files() == before


def test_writing_them_contacts_only_the_index(mixed, cache_dir):
    """Shipped locks name wheels and repositories that a firewalled machine cannot reach."""
    mixed.solve(*mixed.downloaded, *mixed.checked_out)
    lock = read_lock(mixed.folder)
    checkout = lock.pick().stack["checkout"]
    moved = replace(checkout, artifact=Artifact(replace(checkout.origin, url=f"{mixed.server.root}/repo.git")))
    mixed.rewrite(lock, stack=lock.pick().stack.with_builds(moved))
    shutil.rmtree(cache_dir / "uv")
    mixed.server.requests.clear()
    mixed.index.requests.clear()
    mixed.call("lock", "toy")
    assert f"{mixed.server.root}/repo.git" in mixed.files()["uv.lock"]
    assert (mixed.server.requests, mixed.downloads()) == ([], [])


def test_no_credential_reaches_any_file(mixed, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", mixed.index.url.replace("://", "://me:hunter2@"))
    mixed.index.authorization = "Basic bWU6aHVudGVyMg=="
    mixed.solve("alpha", f"labelled @ {mixed.wheel_url.replace('://', '://me:hunter2@')}")
    exports = [mixed.call("export", "toy", "--format", kind).stdout for kind in ("pylock", "requirements")]
    assert [name for name, text in mixed.files().items() if "hunter2" in text] == ["env.toml"]
    assert set(mixed.files()) == FILES
    assert Lockfile.model_validate(yaml.safe_load(mixed.files()["conda-lock.yml"])).package
    assert "hunter2" not in "".join(exports)


def test_a_package_that_rules_out_early_patch_releases(mixed):
    mixed.index.add("picky", "1.0", requires_python=">={}.{}.{}".format(*sys.version_info[:3]))
    mixed.solve("picky")
    assert 'name = "picky"' in mixed.files()["uv.lock"]
    mixed.check()


def test_a_torch_variant_comes_from_its_own_index(mixed, monkeypatch, catalogue_rows):
    filename, content = make_wheel("torch", "2.5.1+cpu", tag=LINUX)
    sha256 = mixed.server.add_file("torch", filename, content)
    page = f'<a href="{mixed.server.projects["torch"][filename]["url"]}#sha256={sha256}">{filename}</a>'
    mixed.server.put("/whl/cpu/torch/", page.encode(), {"Content-Type": "text/html"})
    monkeypatch.setenv("LOCKGEN_MIRROR", f"https://download.pytorch.org={mixed.server.root}")
    write_files(
        mixed.folder,
        {"env.toml": f'requires = ["torch==2.5.1+cpu"]\n[target]\ngpus = []\npython = "{sys.version[:4]}"'},
    )
    wheel = f'package = "torch"\nvariant = "cpu"\nfiles = [{{ name = "{filename}", sha256 = "{sha256}" }}]'
    catalogue_rows(f"[[wheel]]\n{wheel}")
    mixed.call("lock", "toy")
    mixed.check()
    mixed.tool(find_uv_bin(), "sync", "--locked", "--python", sys.executable, cwd=mixed.folder)
    assert mixed.installed(mixed.folder / ".venv") == {"torch": "2.5.1+cpu"}


@pytest.mark.real
@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_conda_lock_and_micromamba_install_what_create_does(mixed, monkeypatch, tmp_path):
    monkeypatch.delenv("CONDA_CHANNEL_ALIAS")
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "mamba"))
    mixed.solve(*mixed.downloaded, *mixed.checked_out)
    mixed.create()
    micromamba, file = shutil.which("micromamba"), mixed.folder / "conda-lock.yml"
    conda_lock = [sys.executable, "-m", "conda_lock", "install", "--conda", micromamba, "-p"]
    mixed.tool(*conda_lock, tmp_path / "a", file)
    # micromamba takes git over https only, so git is told that this URL means the folder.
    write_files(
        Path.home(), {".gitconfig": f'[url "file://"]\ninsteadOf = {mixed.server.root.replace("http", "https")}'}
    )
    https = file.read_text().replace("git+file://", f"git+{mixed.server.root.replace('http', 'https')}")
    write_files(tmp_path, {"https-lock.yml": https})
    mixed.tool(micromamba, "create", "-y", "-p", tmp_path / "b", "-f", tmp_path / "https-lock.yml")
    exported = mixed.call("export", "toy", "--format", "environment-yml").stdout
    mixed.tool(
        micromamba,
        "create",
        "-y",
        "-p",
        tmp_path / "c",
        "-f",
        write_files(tmp_path, {"environment.yml": exported}) / "environment.yml",
    )
    for prefix in (tmp_path / name for name in "abc"):
        assert mixed.installed(prefix) == mixed.installed(mixed.prefix) == mixed.without("archive", "trainer")
        records = [{file.name for file in folder.glob("conda-meta/*.json")} for folder in (prefix, mixed.prefix)]
        assert records[0] == records[1]
    mixed.index.fail("/files/alpha", "corrupt")
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    with pytest.raises(AssertionError, match="DO NOT MATCH THE HASHES"):
        mixed.tool(*conda_lock, tmp_path / "d", file)
