"""Indexes that lack what the standards offer, or misbehave, from `solve` to `create`."""

import hashlib

import pytest
import tomli

from tests.support.universe import TARGET
from tests.support.wheels import LINUX, make_wheel
from tests.support.world import World

HTML = {"Content-Type": "text/html"}
QUICK = ("--json", "--no-import-check")


@pytest.fixture
def world(tmp_path, index, server, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    index.add("app", "1.0", ["middle"])
    index.add("middle", "1.0", ["alpha"])
    return World(tmp_path, index, server)


def codes(result):
    return [finding["code"] for finding in result.json["findings"]]


def locked(world, name):
    return tomli.loads((world.folder / "lockgen.lock").read_text())["package"][name]


def test_a_bare_index_is_locked_with_hashes_and_installed_through_a_cut(world, index):
    index.html_only, index.lacks = True, {"hashes", "ranges"}
    world.write_spec("app")
    spec = world.folder / "env.toml"
    spec.write_text(f"as-of = 2024-06-01\n{spec.read_text()}")
    result = world.call("lock", "toy", "--json")
    assert result.versions == {"app": "1.0", "middle": "1.0", "alpha": "2.0"}
    assert codes(result) == ["undated"]
    assert "alpha, app, middle" in result.json["findings"][0]["message"]
    content, _ = index.files["/files/alpha-2.0-py3-none-any.whl"]
    assert locked(world, "alpha")["sha256"] == hashlib.sha256(content).hexdigest()
    world.call("lock", "toy", "--check")

    index.fail("/files/alpha", "cut", times=2)
    world.create()
    assert world.python("import alpha; print(alpha.__version__)") == "2.0"


def test_as_of_still_binds_what_has_a_date(world, index):
    index.add("alpha", "3.0", uploaded="2025-01-01")
    index.add("middle", "1.1", ["alpha"])
    index.add("middle", "2.0", ["alpha"], uploaded="2025-01-01")
    del index.projects["middle"]["middle-1.1-py3-none-any.whl"]["upload-time"]
    result = world.call("solve", "app", "--as-of", "2024-06-01", *QUICK)
    assert result.versions == {"app": "1.0", "middle": "1.1", "alpha": "2.0"}
    assert "time for middle," in result.json["findings"][0]["message"]


def test_as_of_binds_the_pytorch_index_by_the_earlier_of_two_dates(world, index, server, monkeypatch):
    links = ""
    # 2.6.0 was stored again long after its release, and 2.7.0 is on this index alone.
    for version, day in (("2.5.1", "2024-01-01"), ("2.6.0", "2026-04-01"), ("2.7.0", "2025-04-23")):
        filename, content = make_wheel("torch", f"{version}+cpu", tag=LINUX)
        server.put(f"/whl/cpu/{filename}", content)
        link = f"https://download-r2.pytorch.org/whl/cpu/{filename}#sha256={hashlib.sha256(content).hexdigest()}"
        links += f'<a href="{link}" data-upload-time="{day}T00:00:00Z">{filename}</a>'
    server.put("/whl/cpu/torch/", links.encode(), HTML)
    monkeypatch.setenv("LOCKGEN_MIRROR", f"https://download.pytorch.org={server.root}")
    world.write_spec("torch")
    spec = world.folder / "env.toml"
    spec.write_text("as-of = 2025-03-01\n" + spec.read_text().replace('["A100"]\ndriver = "550"', "[]"))
    assert world.call("lock", "toy", *QUICK).versions == {"torch": "2.6.0+cpu"}
    world.create("--no-import-test")
    assert any(world.site.glob("torch-2.6.0+cpu.dist-info"))


@pytest.mark.parametrize("upgrade", [["--upgrade", "alpha"], ["--upgrade", "app"], ["--upgrade"]], ids=" ".join)
def test_an_upgrade_hears_of_a_corrected_hash_at_once(upgrade, world, index):
    name = upgrade[1] if upgrade[1:] else "alpha"
    file = list(index.projects[name].values())[-1]
    right, file["hashes"] = file["hashes"], {"sha256": "0" * 64}
    world.write_spec("app")
    world.call("lock", "toy", *QUICK)
    assert locked(world, name)["sha256"] == "0" * 64
    file["hashes"] = right
    assert codes(world.call("lock", "toy", *QUICK, *upgrade)) == []
    assert locked(world, name)["sha256"] == right["sha256"]
    assert right["sha256"] in (world.folder / "uv.lock").read_text()


@pytest.mark.parametrize(
    ("page", "status"),
    [
        ('<form action="/login?next=/simple/app/"><input type="password"></form>', 3),
        ("<script>location = '/sso'</script>", 3),
        ("<h1>This site is blocked</h1><a href='/why'>Why?</a>", 3),
        ('{"message": "authentication required"}', 3),
        ("<html><body></body></html>", 2),
        ("<h1>Links for App</h1><form><input type=submit value=Refresh></form>", 2),
    ],
)
def test_a_page_for_people_is_not_an_empty_project(page, status, world, index):
    index.fail("/simple/", (200, page.encode(), HTML))
    world.call("solve", "app", *TARGET, *QUICK, status=status)


def test_a_sign_in_page_that_uv_meets_is_named_and_not_remembered(world, index):
    index.fail("/simple/alpha/", (200, b"<title>Sign in</title>", HTML))
    assert "sign-in page" in world.call("solve", "app", *TARGET, *QUICK, status=3).errors[0]["message"]
    index.heal()
    assert world.call("solve", "app", *TARGET, *QUICK).versions["alpha"] == "2.0"


def test_repeats_count_once_and_too_many_requirements_are_refused_unasked(world, index):
    assert world.call("solve", *["alpha", "Alpha"] * 2_000, *TARGET, *QUICK).versions == {"alpha": "2.0"}
    index.requests.clear()
    assert "limit of 2,000" in world.call("solve", *(f"p{n}" for n in range(2_001)), *TARGET, status=2).text
    assert index.requests == []


def test_a_rate_limit_that_stops_uv_is_waited_out_or_named(world, index, monkeypatch):
    monkeypatch.setenv("LOCKGEN_RETRIES", "1")
    index.fail("/simple/alpha/", (429, b"", {"Retry-After": "600"}))
    assert world.call("solve", "app", *TARGET, *QUICK, status=3).errors[0]["fix"] == "try again in 600 seconds"
    index.heal()
    index.fail("/simple/alpha/", (429, b"", {"Retry-After": "1"}), times=3)
    assert world.call("solve", "app", *TARGET, *QUICK).versions["alpha"] == "2.0"
