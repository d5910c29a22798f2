"""lock, add, remove, --upgrade and why, as a user runs them."""

import shutil
from pathlib import Path

import pytest

from tests.support.elves import ALWAYS, extension, torch_files
from tests.support.index import LoopbackIndex
from tests.support.repositories import commit, write_files
from tests.support.universe import TARGET, write_spec
from tests.support.wheels import LINUX, make_wheel

pytestmark = pytest.mark.usefixtures("lockable")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def project(name, *requires):
    return {"pyproject.toml": f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {list(requires)!r}\n'}


def test_the_same_inputs_give_the_same_bytes_through_any_mirror(lockgen, tmp_path, index, monkeypatch):
    first = write_spec(tmp_path / "first", "server==1.0", "kernels")
    lockgen("lock", first)
    mirror = LoopbackIndex()
    try:
        for name, files in reversed(index.projects.items()):
            for filename in reversed(files):
                mirror.add_file(name, filename, index.files[f"/files/{filename}"][0])
        monkeypatch.setenv("UV_DEFAULT_INDEX", mirror.url)
        monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "another cache"))
        second = write_spec(tmp_path / "second", "Kernels", "server == 1.0")
        lockgen("lock", second)
    finally:
        mirror.close()
    assert mirror.requests
    assert (second / "lockgen.lock").read_bytes() == (first / "lockgen.lock").read_bytes()


def test_nothing_moves_until_it_is_upgraded(lockgen, tmp_path, index, cache_dir):
    index.add("extra", "1.0")
    folder = write_spec(tmp_path / "env", "models", "extra")
    lockgen("lock", folder)
    for name in ("models", "extra", "added"):
        index.add(name, "9.0")
    for listings in ("listings", "uv"):
        shutil.rmtree(cache_dir / listings)

    added = lockgen("add", folder, "added", "--json")
    assert added.versions == {"models": "5.0", "extra": "1.0", "added": "9.0"}
    assert "Only the lock holds it" in lockgen("why", folder, "extra").stdout
    upgraded = lockgen("lock", folder, "--upgrade", "extra", "--json")
    assert [change["text"] for change in upgraded.json["changes"]] == ["~ extra 1.0 -> 9.0"]
    assert lockgen("lock", folder, "--upgrade", "--json").versions["models"] == "9.0"
    assert "did you mean models" in lockgen("lock", folder, "--upgrade", "modles", status=2).stderr


@pytest.mark.parametrize(
    ("requires", "releases", "package", "note"),
    [
        (["app[serve]"], {"1": [], "2": ["server==1.0; extra == 'serve'"]}, "server", "app 2 needs server==1.0"),
        (["app"], {"0": [], "1": ["server"], "2": ["server==1.0"]}, "server", "app 2 needs server==1.0"),
        (["app", "server"], {"1": [], "2": ["server==1.0"]}, "server", "app 2 needs server==1.0"),
        (["app"], {"1": ["text"], "2": ["middle"]}, "text", "middle 1 needs text<2"),
        (["text", "app"], {"1": [], "2": ["middle"]}, "text", "middle 1 needs text<2"),
    ],
)
def test_an_upgrade_that_would_cost_what_was_requested_changes_nothing(
    requires, releases, package, note, lockgen, tmp_path, index
):
    for version, needs in releases.items():
        index.add("app", version, needs)
    index.add("middle", "1", ["text<2"])
    for version in ("1", "2"):
        index.add("text", version)
    folder = write_spec(tmp_path / "env", "app[serve]==2")
    lockgen("lock", folder)
    lockgen("lock", write_spec(folder, *requires))
    upgraded = lockgen("lock", folder, "--upgrade", package, "--json")
    assert (upgraded.json["changes"], upgraded.versions["app"]) == ([], "2")
    assert any(note in each["message"] for each in upgraded.json["findings"] if each["code"] == "held-back")


@pytest.mark.parametrize("app", ["app", "app[serve]"])
@pytest.mark.parametrize(("need", "new_need"), [("server==1.0", "server==2.0"), ("text<2", "text>=2")])
def test_upgrading_everything_takes_nothing_requested_back(app, need, new_need, lockgen, tmp_path, index):
    for name in ("text", "addon"):
        index.add(name, "1")
    index.add("text", "2")
    index.add("addon", "2", [new_need])
    index.add("app", "1")
    index.add("app", "2", [need, "models; extra == 'serve'"])
    folder = write_spec(tmp_path / "env", "addon==1", app)
    lockgen("lock", folder)
    versions = lockgen("lock", write_spec(folder, "addon", app), "--upgrade", "--json").versions
    assert (versions["addon"], versions["app"]) == ("1", "2")


def test_an_upgrade_moves_its_carrier_forward_but_not_to_a_release_without_it(lockgen, tmp_path, index):
    for version, needs in {"1": ["server==1.0"], "2": ["server==2.0"], "3": []}.items():
        index.add("app", version, needs)
    folder = write_spec(tmp_path / "env", "app==1")
    lockgen("lock", folder)
    versions = lockgen("lock", write_spec(folder, "app"), "--upgrade", "server", "--json").versions
    assert (versions["app"], versions["server"]) == ("2", "2.0")


@pytest.mark.parametrize(
    ("login", "query"),
    [("me:madeupword@", ""), ("madeupword@", ""), ("", "?token=madeupword"), ("", "?s=madeupwordmadeupword")],
)
def test_a_secret_in_a_url_is_used_once_and_not_kept(login, query, lockgen, tmp_path, server):
    filename, wheel = make_wheel("private", "1.0")
    server.put(f"/{filename}{query}", wheel)
    public = f"{server.root}/{filename}"
    url = public.replace("://", f"://{login}") + query
    folder = write_spec(tmp_path / "env", "models")
    for result in (lockgen("add", folder, url, "-v"), lockgen("init", "new", f"private @ {url}", *TARGET, "--json")):
        assert "madeupword" not in result.text and "netrc" in result.text
    assert public in (folder / "env.toml").read_text()
    assert b"madeupword" not in b"".join([*contents(folder).values(), *contents(Path("envs/new")).values()])
    lockgen("lock", folder, "--check")

    by_hand = write_spec(tmp_path / "by hand", url)
    assert "madeupword" not in lockgen("lock", by_hand, "-v").text + (by_hand / "lockgen.lock").read_text()


@pytest.mark.parametrize(
    "url",
    ["git+ssh://git@h.example/r.git@v1", "git+https://me:${TOKEN}@h.example/r.git", "https://h.example/a.zip?ref=v1"],
)
def test_a_url_without_a_secret_stays_as_typed(url, lockgen):
    assert lockgen("init", "new", url, *TARGET, "--json").json["findings"] == []
    assert url in Path("envs/new/env.toml").read_text()


def test_a_bump_moves_torch_and_the_wheel_with_it_or_is_refused(lockgen, tmp_path):
    folder = write_spec(tmp_path / "env", "server==1.0", "kernels==1.0")
    assert "torch2.5" in lockgen("lock", folder, "--json").json["packages"]["kernels"]["filename"]
    before = contents(folder)

    assert "server 1.0 needs torch==2.5.1" in lockgen("add", folder, "torch==2.6.0", status=1).stderr
    assert contents(folder) == before

    bumped = lockgen("add", folder, "server==2.0")
    assert "~ torch 2.5.1 -> 2.6.0" in bumped.stdout
    assert "kernels-1.0+cu12torch2.6cxx11abiFALSE" in bumped.stdout
    assert (folder / "env.toml").read_text().startswith("# mine\n")
    assert "server 2.0: ==2.6.0" in lockgen("why", folder, "torch").stdout

    assert lockgen("remove", folder, "server", "--json").versions == {"kernels": "1.0", "torch": "2.6.0"}
    lockgen("lock", folder, "--check")


def test_a_source_build_stays_one_until_torch_moves(lockgen, tmp_path):
    folder = write_spec(tmp_path / "env", "server==1.0", "kernels==1.0")
    lockgen("lock", folder, "--build", "kernels")
    assert lockgen("add", folder, "models", "--json").json["packages"]["kernels"]["filename"] == "kernels-1.0.tar.gz"
    assert "torch2.6" in lockgen("add", folder, "server==2.0", "--json").json["packages"]["kernels"]["filename"]


def test_why_names_a_binary_that_holds_torch(lockgen, tmp_path, lockable, index):
    until_2_3 = "_ZN5torch3jit17parseSchemaOrNameERKSs"
    lockable.load({"torch": {"2.3.1": {}}})
    index.add("torch", "2.3.1", files=torch_files("2.3.1", ALWAYS, until_2_3), tag=LINUX)
    index.add("torch", "2.4.0", files=torch_files("2.4.0", ALWAYS), tag=LINUX)
    index.add("text", "1.0", ["torch"], files={"text/_C.so": extension(until_2_3)}, tag=LINUX)
    folder = write_spec(tmp_path / "env", "text", "torch<2.5")
    assert lockgen("lock", folder, "--json").versions["torch"] == "2.3.1"
    assert "text 1.0 will fail to load on torch 2.4.0" in lockgen("why", folder, "torch").stdout


def test_a_lock_that_fails_leaves_the_files(lockgen, tmp_path, index, monkeypatch):
    folder = write_spec(tmp_path / "env", "models")
    lockgen("lock", folder)
    before = contents(folder)
    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    index.fail("/simple/server", 503)
    assert "503" in lockgen("add", folder, "server", status=3).stderr
    assert contents(folder) == before


def test_a_git_requirement_stays_at_its_commit(lockgen, tmp_path):
    repository = tmp_path / "tool"
    first = commit(repository, project("tool", "models<5"))
    folder = write_spec(tmp_path / "env", f"tool @ git+{repository.as_uri()}@main")
    assert lockgen("lock", folder, "--json").versions["models"] == "4.0"
    second = commit(repository, {"README": "later"})

    lockgen("add", folder, "torch")
    assert first in (folder / "lockgen.lock").read_text()
    assert second in lockgen("lock", folder, "--upgrade", "tool").stdout


def test_a_git_requirement_is_removed_by_its_package_name(lockgen, tmp_path):
    commit(tmp_path / "repository", project("tool"))
    folder = write_spec(tmp_path / "env", "models", f"git+{(tmp_path / 'repository').as_uri()}@main")
    lockgen("lock", folder)
    assert lockgen("remove", folder, "Tool", "--json").versions == {"models": "5.0"}


def test_a_misspelt_package_has_its_line(lockgen, tmp_path):
    folder = write_spec(tmp_path / "env", "models", "Kernals>=1")
    (error,) = lockgen("lock", folder, "--json", status=2).errors
    assert (error["file"], error["line"], error["fix"]) == (str(folder / "env.toml"), 2, "did you mean kernels?")


def test_a_local_project_brings_its_requirements(lockgen, tmp_path):
    folder = write_spec(tmp_path / "env", "-e ../my project")
    write_files(tmp_path / "my project", project("mine", "server==1.0", "kernels"))
    assert lockgen("lock", folder, "--json").versions["torch"] == "2.5.1"
    write_files(tmp_path / "my project", project("mine", "server==2.0", "kernels"))
    lockgen("lock", folder, "--check", status=1)
    assert lockgen("lock", folder, "--json").versions["torch"] == "2.6.0"


def test_a_wheel_with_no_known_hash_is_downloaded_or_passed_over(lockgen, tmp_path, lockable, server, monkeypatch):
    lockable.load({"wheels": {"kernels": [{"is": "3.0+cu12torch2.5cxx11abiFALSE", "hashed": False}]}, "torch": {}})
    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    server.fail("kernels-3.0", 404)
    folder = write_spec(tmp_path / "env", "server==1.0", "kernels")
    result = lockgen("lock", folder, "--json")
    assert result.versions["kernels"] == "2.0"
    assert "out-of-reach" in [finding["code"] for finding in result.json["findings"]]

    server.heal()
    kernels = lockgen("lock", folder, "--upgrade", "--json").json["packages"]["kernels"]
    assert (kernels["version"], len(kernels["sha256"])) == ("3.0", 64)


def test_a_new_package_moves_a_locked_one_only_if_it_must(lockgen, tmp_path, index, cache_dir):
    index.add("app", "1.0", ["middle"])
    index.add("middle", "1.0", ["arrays", "text"])
    for name in ("arrays", "text"):
        index.add(name, "1.0")
    folder = write_spec(tmp_path / "env", "app")
    lockgen("lock", folder)
    for name in ("arrays", "text"):
        index.add(name, "2.0")
    index.add("new", "1.0", ["helper", "text>=2"])
    index.add("helper", "1.0", ["arrays"])
    index.add("helper", "2.0", ["arrays>=2"])
    for listings in ("listings", "uv"):
        shutil.rmtree(cache_dir / listings)
    versions = lockgen("add", folder, "new", "--json").versions
    assert (versions["arrays"], versions["helper"], versions["text"]) == ("1.0", "1.0", "2.0")
