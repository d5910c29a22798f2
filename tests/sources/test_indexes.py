"""Further indexes, from the spec to an installed package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from lockgen.formats.index_tables import indexes_from_flags
from tests.support.elves import SINCE_26, library
from tests.support.pages import TARGET, add_torches, basic, built, notes, put_page
from tests.support.wheels import LINUX, make_wheel

PASSWORD = "hunter2/é@x"


@pytest.fixture
def signed_in(corp, monkeypatch):
    corp.authorization = basic("me", PASSWORD)
    monkeypatch.setenv("UV_INDEX_MY_CORP_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", PASSWORD)


def lock(world, *words, status=0):
    return world.call("lock", "toy", "--json", "--no-import-check", *words, status=status)


def solve(world, *words, status=0):
    return world.call("solve", *words, *TARGET, status=status)


def synced(world, code):
    command = [find_uv_bin(), "sync", "--locked", "--no-cache", "--python", sys.executable]
    done = subprocess.run(command, cwd=world.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return subprocess.check_output([world.folder / ".venv/bin/python", "-c", code], text=True).strip()


def holders_of_the_password(*folders):
    secrets = (b"hunter2", basic("me", PASSWORD)[6:].encode())
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file() and not file.is_symlink())
    return [file for file in files if file.stat().st_size < 10**6 and any(one in file.read_bytes() for one in secrets)]


@pytest.mark.usefixtures("signed_in")
def test_a_page_behind_a_password_gives_the_build_for_each_torch(world, corp, cache_dir, tmp_path, monkeypatch):
    add_torches(world.index, "2.4.1", "2.5.1", "2.6.0")
    world.index.add("ext", "9.0")
    wheels = [built("ext", f"1.0+pt{minor}cu124", *[SINCE_26] * (minor == 26)) for minor in (24, 25, 26)]
    page = put_page(corp, "/links.html", wheels)
    table = f'[indexes.my-corp]\nurl = "{page}"\nflat = true\npackages = ["ext"]\n'
    said = ""
    for torch, label in (("torch==2.5.1", "pt25cu124"), ("torch==2.6.0", "pt26cu124"), ("torch<2.5", "pt24cu124")):
        world.write_spec("ext", torch, more=table)
        result = lock(world, "--verbose")
        assert result.versions["ext"] == f"1.0+{label}"
        assert result.json["packages"]["ext"]["evidence"] == "linked"
        assert not notes(result, "held-back")
        said += result.text
    assert not [path for _, path, _ in world.index.requests if "ext" in path]
    lock(world, "--check")
    for kind in ("requirements", "pylock", "environment-yml", "dockerfile"):
        said += (exported := world.call("export", "toy", "--format", kind).text)
        assert ("type=secret" if kind == "dockerfile" else f"{corp.root}/ext-1.0%2Bpt24cu124") in exported
    assert synced(world, "import ext; print(ext.SAYS)") == "1.0+pt24cu124"
    assert "hunter2" not in said
    assert not holders_of_the_password(world.folder, cache_dir)
    assert not [headers for _, _, headers in world.index.requests if "Authorization" in headers]

    shutil.rmtree(cache_dir)
    monkeypatch.delenv("UV_INDEX_MY_CORP_PASSWORD")
    monkeypatch.delenv("UV_INDEX_MY_CORP_USERNAME")
    assert "UV_INDEX_MY_CORP_PASSWORD" in world.create(status=3).errors[0]["fix"]
    corp.authorization = basic("me", "hunter2")
    (Path.home() / ".netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    world.create()
    assert world.python("import ext; print(ext.SAYS)") == "1.0+pt24cu124"
    world.verify()
    # The copy of lockgen itself takes seconds, and is not at issue.
    monkeypatch.setattr("lockgen.install.bundle.add_tool", lambda *_: None)
    world.call("bundle", "toy", tmp_path / "bundle")
    assert (tmp_path / "bundle/files" / wheels[0][0]).read_bytes() == wheels[0][1]
    assert not holders_of_the_password(world.prefix, tmp_path / "bundle/envs", cache_dir)


@pytest.mark.usefixtures("signed_in")
@pytest.mark.parametrize("packages", ['packages = ["ours", "inner"]', ""])
def test_a_namesake_on_the_default_index_is_not_taken(world, corp, packages):
    world.index.add("public", "1.0", ["inner<2"])
    for name in ("ours", "inner"):
        world.index.add(name, "99.0")
    corp.add("ours", "1.0", ["public", "alpha"])
    corp.add("inner", "1.0", ["beta<2"])
    corp.add("inner", "2.0")
    corp.add("alpha", "0.1")
    world.write_spec("ours", more=f'[indexes.my-corp]\nurl = "{corp.url}/"\n{packages}\n')
    alpha = "2.0" if packages else "0.1"
    assert lock(world).versions == {"ours": "1.0", "public": "1.0", "inner": "1.0", "beta": "1.0", "alpha": alpha}
    assert synced(world, "import ours, inner; print(ours.__version__, inner.__version__)") == "1.0 1.0"
    assert not holders_of_the_password(world.folder)


def test_no_release_is_passed_over_for_needing_a_private_package(world, corp):
    corp.add("ours", "1.0", ['alpha; extra == "gpu"'])
    corp.add("ours", "2.0", ['secret; extra == "gpu"'])
    world.index.add("top", "1.0", ["public"])
    world.index.add("public", "1.0")
    world.index.add("public", "2.0", ["inner"])
    for name in ("secret", "inner"):
        corp.add(name, "1.0")
    versions = solve(world, "ours[gpu]", "top", "--index", corp.url).versions
    assert versions == {"ours": "2.0", "secret": "1.0", "top": "1.0", "public": "2.0", "inner": "1.0"}
    assert not [path for _, path, _ in world.index.requests if "secret" in path]


def test_a_page_with_signed_links_is_not_kept(session, corp, cache_dir):
    for number, link in enumerate(("a-1.tar.gz?X-Amz-Signature=hunter2", "http://me:hunter2@127.0.0.1/a-1.tar.gz")):
        for path in (f"/{number}.html", f"/{number}/a/"):
            corp.put(path, f'<a href="{link}">a</a>'.encode())
        for index in indexes_from_flags([f"{corp.root}/{number}"], [f"{corp.root}/{number}.html"]):
            assert "hunter2" in session.source(index.index).files("a")[0].url
    assert not holders_of_the_password(cache_dir)


def test_an_index_of_wheels_alone_needs_no_source(world, corp):
    add_torches(world.index, "2.5.1")
    corp.add_file("torch-scatter", *built("torch-scatter", "2.1.2+pt25cu124"))
    world.write_spec("torch-scatter", more=f'[indexes.corp]\nurl = "{corp.url}"\npackages = ["torch-scatter"]\n')
    assert not notes(lock(world), "no-fallback")


def test_an_index_that_fails_or_lacks_a_bound_package_is_never_replaced(world, corp, monkeypatch):
    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    world.write_spec("alpha", more=f'[indexes.corp]\nurl = "{corp.url}"\npackages = ["alpha"]\n')
    assert "alpha is bound to the index corp" in lock(world, status=2).errors[0]["message"]
    assert "Nothing comes from the index corp" in solve(world, "beta", "--index", f"corp={corp.url}").text
    assert "no link to a wheel" in solve(world, "beta", "--find-links", corp.put("/cut.html", b""), status=3).text
    corp.fail("/again/", 503)
    solve(world, "beta", "--index", f"corp={corp.root}/again", status=3)
    refused = solve(world, "beta", "--index", "corp=https://corp.invalid/simple", status=3)
    assert "--mirror https://corp.invalid=" in refused.errors[0]["fix"]


def test_a_login_does_not_follow_a_redirect_or_a_link_to_another_host(world, corp, server):
    corp.authorization = basic("me", "hunter2")
    (one, first), (other, second) = make_wheel("moved", "1.0"), make_wheel("linked", "1.0")
    corp.put("/links.html", f'<a href="{one}">a</a><a href="{server.put(f"/{other}", second)}">b</a>'.encode())
    corp.fail(one, (302, b"", {"Location": server.put(f"/{one}", first)}))
    page = corp.root.replace("://", "://me:hunter2@") + "/links.html"
    result = solve(world, "moved", "linked", "--find-links", page, "--verbose")
    assert result.versions == {"moved": "1.0", "linked": "1.0"}
    assert {one, other} <= {path[1:] for _, path, _ in server.requests}
    assert not [headers for _, _, headers in server.requests if "Authorization" in headers]
    assert "hunter2" not in result.text


@pytest.mark.parametrize("where", ["variable", "uv.toml"])
def test_the_default_index_takes_the_variables_of_its_name(world, monkeypatch, where):
    world.index.authorization = basic("me", "hunter2/@x")
    monkeypatch.setenv("UV_INDEX_CORP_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", "hunter2/@x")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"corp={world.index.url}")
    if where == "uv.toml":
        monkeypatch.delenv("UV_DEFAULT_INDEX")
        Path("uv.toml").write_text(f'[[index]]\nname = "corp"\nurl = "{world.index.url}/"\ndefault = true\n')
        monkeypatch.setenv("UV_CONFIG_FILE", os.path.abspath("uv.toml"))
    result = solve(world, "alpha", "--verbose")
    assert result.versions == {"alpha": "2.0"}
    assert "hunter2" not in result.text


def test_a_folder_is_locked_by_paths_from_the_spec(world):
    add_torches(world.index, "2.5.1", "2.6.0")
    folder = world.folder / "my wheels"
    folder.mkdir(parents=True)
    wheels = [built("ext", "1.0", requires=["torch", "helper"], label="cu.12.4.torch.2.5"), make_wheel("helper", "1.0")]
    for filename, content in (*wheels, make_wheel("helper", "2.0", requires_python=">=3.99"), ("notes.txt", b"")):
        (folder / filename).write_bytes(content)
    world.write_spec("ext==1.0+cu.12.4.torch.2.5", more='[indexes.here]\nurl = "my wheels"\nflat = true\n')
    assert world.call("lock", "toy", "--json").versions == {"ext": "1.0", "helper": "1.0", "torch": "2.5.1"}
    assert str(world.folder) not in (world.folder / "lockgen.lock").read_text()
    lock(world, "--check")
    world.create()
    world.verify()
    assert world.python("import ext; print(ext.SAYS)") == synced(world, "import ext; print(ext.SAYS)") == "1.0"
    assert "is not a folder" in solve(world, "alpha", "--find-links", "missing", status=2).text


def test_the_best_label_is_chosen_and_the_symbols_have_the_last_word(world, corp):
    add_torches(world.index, "2.4.1", "2.5.1", "2.6.0", "2.9.1", "2.10.0")
    labels = ("pt26cpu", "pt25cu118", "pt25cu121", "pt25cu124", "pt25cu126", "pt24cu121")
    page = put_page(corp, "/links.html", [built("ext", f"1.0+{label}") for label in labels])
    put_page(corp, "/links.html", [built("late", f"1.0+{label}") for label in ("pt29cu128", "pt210cu128")])
    put_page(corp, "/links.html", [built("liar", "1.0+pt25cu124", SINCE_26), built("liar", "1.0+pt24cu121")])

    result = solve(world, "ext", "--find-links", page)
    assert result.versions == {"ext": "1.0+pt25cu124", "torch": "2.5.1"}
    assert [each["package"] for each in notes(result, "held-back")] == ["torch"]
    assert not [path for _, path, _ in corp.requests if "pt24" in path or "cu118" in path]
    assert solve(world, "late", "--find-links", page).versions["torch"] == "2.10.0"
    assert solve(world, "ext==1.0+pt24cu121", "--find-links", page).versions["torch"] == "2.4.1"
    assert notes(solve(world, "ext==1.0+pt26cpu", "--find-links", page), "gpu-arch")[0]["severity"] == "warning"
    assert solve(world, "liar", "--find-links", page).versions["torch"] == "2.4.1"
    refused = solve(world, "liar", "torch==2.5.1", "--find-links", page, status=1).errors[0]
    assert refused["code"] == "torch-mismatch"


def test_the_path_alone_may_tell_the_torch(world, corp):
    add_torches(world.index, "2.4.1", "2.5.1", "2.6.0")
    for torch in ("2.4.1", "2.5.1"):
        wheel = built("ext", "1.0", requires=(), says=torch)
        page = put_page(corp, "/index.html", [wheel], folder=f"torch-{torch}_cu124/")
    bystander = make_wheel("fast", "1.0", tag=LINUX, files={"fast/_C.so": library()})
    put_page(corp, "/index.html", [bystander], folder="torch-2.4.1_cu124/")
    world.write_spec("ext", "fast", more=f'[indexes.all]\nurl = "{page}"\n')
    assert lock(world).versions["torch"] == "2.5.1"
    world.create()
    assert world.python("import ext; print(ext.SAYS)") == "2.5.1"


def test_a_build_requirement_comes_from_its_index_too(world, corp):
    filename, content = make_wheel("ours", "1.0")
    backend = "import other_tool, pathlib\ndef build_wheel(folder, *_, **__):\n"
    backend += f"    pathlib.Path(folder, {filename!r}).write_bytes({content!r})\n    return {filename!r}\n"
    world.index.add("tool", "9.0")
    corp.add("tool", "1.0", files={"tool/backend.py": backend})
    (world.folder / "wheels").mkdir(parents=True)
    filename, content = make_wheel("other-tool", "1.0")
    (world.folder / "wheels" / filename).write_bytes(content)
    system = '[build-system]\nrequires = ["tool", "other-tool"]\nbuild-backend = "tool.backend"\n'
    corp.add_sdist("ours", "1.0", files={"pyproject.toml": system})
    tables = f'[indexes.corp]\nurl = "{corp.url}"\npackages = ["ours", "tool"]\n[indexes.here]\nurl = "wheels"\n'
    world.write_spec("ours", more=tables)
    assert not notes(lock(world), "unused-settings")
    world.create()
    assert world.python("import ours; print(ours.__version__)") == "1.0"
    assert 'tool = { index = "corp" }' in (world.folder / "pyproject.toml").read_text()


def test_torch_itself_may_come_from_a_further_index(world, corp):
    for label in ("cpu", "cu118", "cu124"):
        corp.add("torch", f"2.5.1+{label}", tag=LINUX)
    world.write_spec("paired", more=f'[indexes.pt]\nurl = "{corp.url}"\npackages = ["torch"]\n')
    result = lock(world)
    assert result.versions == {"paired": "2.5.1", "torch": "2.5.1+cu124"}
    assert solve(world, "torch==2.5.1+cu118", "--index", corp.url).versions == {"torch": "2.5.1+cu118"}
    assert lock(world, "--upgrade", "torch").versions == result.versions
