"""lockgen deletes or replaces only what it can prove that it wrote."""

import os
import re
import stat
from fnmatch import fnmatch
from pathlib import Path

import pytest

from lockgen.backends.conda.prefix import cached_prefix
from lockgen.formats import new_spec
from lockgen.install.build.upkeep import DOWNLOADS
from lockgen.model.errors import BadInput
from lockgen.session import Session
from lockgen.solver.locking import lock as locking
from tests.support.repositories import write_files
from tests.support.wheels import make_wheel


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def code_of(world, *words, status=1):
    return world.call(*words, "--json", status=status).errors[0]["code"]


@pytest.mark.clears_cache
def test_clearing_the_cache_removes_all_of_lockgens_and_nothing_else(world, cache_dir):
    folders = ("git/mine", "conda", "conda/archives/x", "files", "metadata", "uv", "uv/notes-v2", "stages", "builds")
    mine = {f"{folder}/notes.json": "mine" for folder in folders} | {"uv/.gitignore": "mine"}
    world.write_spec("alpha")
    world.create()
    assert world.call("cache", "clear", "--json").json["removed_bytes"] > 0
    assert os.listdir(cache_dir) == []
    write_files(cache_dir, mine)
    world.call("cache", "clear")
    assert files_in(cache_dir) == mine
    assert world.python("import alpha; print(alpha.__version__)") == "2.0"


@pytest.mark.clears_cache
def test_clearing_the_cache_leaves_a_cache_that_uv_made(world, cache_dir):
    write_files(cache_dir, {"uv/archive-v0/mine": "mine"})
    world.write_spec("alpha")
    world.call("lock", "toy")
    world.call("cache", "clear")
    assert (cache_dir / "uv/archive-v0/mine").exists()


def test_every_store_is_known_to_cache_clear():
    sources = "".join(file.read_text() for file in Path(locking.__file__).parents[2].rglob("*.py"))
    names = set(re.findall(r'(?:\.store\(|\n_STORE = )"([\w-]+)"', sources))
    assert "listings" in names
    assert {name for name in names if not any(fnmatch(name, known) for known in DOWNLOADS)} == set()


def test_an_edited_activation_script_is_kept(world):
    world.write_spec("alpha")
    world.create()
    script = world.prefix / "bin/activate"
    script.write_text(script.read_text() + "export MINE=1\n")
    world.create()
    (kept,) = script.parent.glob("activate.edited-*")
    assert "MINE" in kept.read_text() and "MINE" not in script.read_text()


def test_a_token_that_stays_in_a_url_gets_a_warning(world, server, monkeypatch):
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={server.root}/")
    filename, wheel = make_wheel("private", "1.0")
    world.write_spec("alpha")
    added = world.call("add", "toy", f"private @ {server.put(f'/t/madeupword/{filename}', wheel)}")
    assert "warning[secret]" in added.text and "madeupword" not in added.text


def test_an_export_does_not_make_a_project_an_environment(world, tmp_path):
    world.lock("alpha==1.0")
    project = write_files(tmp_path / "project", {"bin/python": "mine"})
    world.call("export", "toy", "--format", "dockerfile", "-o", project / "Dockerfile")
    assert code_of(world, "create", "toy", "--prefix", project) == "prefix-taken"
    assert files_in(project / "bin") == {"python": "mine"}


@pytest.mark.parametrize("kind", ["pylock", "requirements", "environment-yml", "dockerfile", "apptainer"])
def test_an_export_replaces_only_an_export(world, tmp_path, kind):
    world.lock("alpha==1.0")
    project = write_files(tmp_path / "project", {"real": "mine"})
    (project / "real").chmod(0o600)
    (project / "link").symlink_to("real")
    export = ("export", "toy", "--format", kind, "-o", project / "link")
    assert code_of(world, *export) == "prefix-taken"
    assert files_in(project) == {"real": "mine", "link": "mine"}
    world.call(*export, "--force")
    world.call(*export)
    assert "# Exported by lockgen, for Python" in (project / "real").read_text()
    assert stat.S_IMODE((project / "real").stat().st_mode) == 0o600


@pytest.mark.parametrize("kind", ["pylock", "requirements", "environment-yml", "dockerfile", "apptainer"])
def test_an_edited_export_is_replaced_only_with_force(world, tmp_path, kind):
    world.lock("alpha==1.0")
    file = tmp_path / "exported"
    export = ("export", "toy", "--format", kind, "-o", file)
    world.call(*export)
    exported = file.read_text()
    for edited in (exported + "# mine\n", exported.replace("for Python", "for my Python")):
        file.write_text(edited)
        (error,) = world.call(*export, "--json", status=1).errors
        assert "was edited" in error["message"] and "--force" in error["fix"]
        assert file.read_text() == edited
    world.call(*export, "--force")
    assert file.read_text() == exported


def test_an_export_is_replaced_after_a_windows_checkout_or_without_a_seal(world, tmp_path):
    world.lock("alpha==1.0")
    file = tmp_path / "requirements.txt"
    export = ("export", "toy", "--format", "requirements")
    old = world.call(*export).stdout
    world.lock("alpha==2.0")
    for saved in ("\ufeff" + old.replace("\n", "\r\n"), re.sub(r" Seal: \w+", "", old)):
        file.write_bytes(saved.encode())
        world.call(*export, "-o", file)
        assert "alpha==2.0" in file.read_text()


def test_an_export_to_a_pipe_leaves_the_pipe(world, tmp_path):
    world.lock("alpha==1.0")
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        world.call("export", "toy", "--format", "requirements", "-o", tmp_path / "pipe")
        assert "alpha==1.0" in reader.read()


@pytest.mark.parametrize("command", [("add", "toy", "torch"), ("remove", "toy", "beta"), ("lock", "toy", "--upgrade")])
@pytest.mark.parametrize("name", ["env.toml", "lockgen.lock"])
def test_what_is_saved_during_a_solve_is_kept(world, monkeypatch, command, name):
    world.lock("alpha==1.0", "beta==1.0")
    saved, write_locks = files_in(world.folder), locking.write_locks
    saved[name] += "# saved meanwhile\n"

    def save_first(*arguments):
        (world.folder / name).write_text(saved[name])
        return write_locks(*arguments)

    monkeypatch.setattr(locking, "write_locks", save_first)
    assert code_of(world, *command, status=3) == "busy"
    assert files_in(world.folder) == saved


def test_init_keeps_a_spec_that_appears_meanwhile(world, monkeypatch):
    monkeypatch.setattr(new_spec, "parse_spec", lambda *_: write_files(world.folder, {"env.toml": "mine"}))
    assert code_of(world, "init", "toy", "--python", "3.12", "--gpu", "none", status=3) == "busy"
    assert files_in(world.folder) == {"env.toml": "mine"}


def test_a_linked_spec_and_lock_are_written_through(world, tmp_path):
    world.lock("alpha==1.0")
    (tmp_path / "real").mkdir()
    for name in ("env.toml", "lockgen.lock"):
        (world.folder / name).symlink_to((world.folder / name).rename(tmp_path / "real" / name))
        (world.folder / name).chmod(0o640)
    world.call("add", "toy", "beta")
    assert sorted(os.listdir(tmp_path / "real")) == ["env.toml", "lockgen.lock"]
    for file in (tmp_path / "real").iterdir():
        assert (world.folder / file.name).is_symlink() and "beta" in file.read_text()
        assert stat.S_IMODE(file.stat().st_mode) == 0o640


def test_bundling_again_removes_only_the_earlier_bundles_files(world, tmp_path, monkeypatch):
    monkeypatch.setattr("lockgen.install.bundle.add_tool", lambda *_: None)  # slow, and tested with bundles
    root = tmp_path / "b"
    world.lock("alpha==1.0")
    world.call("bundle", "toy", root)
    mine = dict.fromkeys(("notes.txt", "files/mine-1.0-py3-none-any.whl", "envs/toy/train.py"), "mine")
    write_files(root, mine)
    world.lock("alpha==2.0")
    world.call("bundle", "toy", root)
    assert mine == {path: (root / path).read_text() for path in mine}
    assert [file.name.split("-")[1] for file in root.glob("files/alpha-*")] == ["2.0"]

    spec = root / "envs/toy/env.toml"
    spec.write_text(spec.read_text() + "# mine\n")
    assert code_of(world, "bundle", "toy", root) == "prefix-taken"
    world.call("add", root / "envs/toy", "beta")
    assert code_of(world, "bundle", "toy", root) == "prefix-taken"
    assert "beta" in (root / "envs/toy/env.toml").read_text()


@pytest.mark.parametrize("manifest", ['{"format": 1, "name": "web"}', "[]", "not JSON"])
def test_another_tools_bundle_json_makes_no_bundle(world, tmp_path, manifest):
    world.lock("alpha==1.0")
    mine = {"bundle.json": manifest, "files/a.txt": "mine"}
    root = write_files(tmp_path / "b", mine)
    assert "is not a bundle" in world.call("bundle", "toy", root, status=1).text
    assert files_in(root) == mine


@pytest.mark.parametrize("name", ["p$(touch RAN)q", "p`id`q", "bob's", 'a"b', "a\\b", "a\nb", "a:b"])
def test_a_prefix_that_scripts_would_misread_is_refused_at_once(world, name):
    world.lock("alpha==1.0")
    assert "choose a --prefix" in world.call("create", "toy", "--prefix", name, status=2).text
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["bob's", "$(id)"])
def test_a_cache_path_that_scripts_would_misread_is_refused(world, tmp_path, monkeypatch, name):
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / name))
    session = Session.open()
    with pytest.raises(BadInput, match="would misread"):
        cached_prefix(session, [], "linux-64", "Python")
