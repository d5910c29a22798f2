"""conda channels besides conda-forge, on loopback."""

import base64
from pathlib import Path

import pytest
import tomli
import yaml

from tests.support.channel import ToyChannel
from tests.support.index import LoopbackIndex
from tests.support.world import MINOR, World


@pytest.fixture
def world(tmp_path, index, server, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    world = World(tmp_path, index, server)
    world.corp = ToyChannel(server, "corp")
    world.corp.add("tool", "1.0", ["helper"], files={"share/tool.txt": "corp's"})
    world.channel.add("tool", "9.0", files={"share/tool.txt": "another project"})
    world.channel.add("helper", "1.0")
    return world


def lock(world, channels, *conda, status=0):
    world.write_spec("alpha", conda=conda, more=f"channels = {channels!r}\n")
    return world.call("lock", "toy", "--json", "--no-import-check", status=status)


def urls(world):
    document = yaml.safe_load((world.folder / "conda-lock.yml").read_text())
    return {each["name"]: each["url"] for each in document["package"] if each["manager"] == "conda"}


def test_the_first_channel_with_a_name_serves_it_unless_a_requirement_says_otherwise(world, server):
    lock(world, ["corp", "conda-forge"], "tool")
    assert urls(world)["tool"] == f"{server.root}/corp/linux-64/tool-1.0-0.tar.bz2"
    assert urls(world)["helper"].startswith(f"{server.root}/conda-forge/")
    text = (world.folder / "lockgen.lock").read_text()
    assert "format = 2" in text and server.root not in text

    world.write_spec("alpha", conda=["tool"], more='channels = ["conda-forge", "corp"]\n')
    assert "conda channels" in world.call("lock", "toy", "--check", status=1).text
    lock(world, ["conda-forge", "corp"], "tool")
    assert "/conda-forge/" in urls(world)["tool"]
    lock(world, ["conda-forge", "corp"], "corp::tool")
    assert "/corp/" in urls(world)["tool"]
    world.call("lock", "toy", "--check")
    exported = yaml.safe_load(world.call("export", "toy", "--format", "environment-yml").stdout)
    assert "corp::tool=1.0=0" in exported["dependencies"]

    lock(world, ["conda-forge"], "conda-forge::tool")
    assert "format = 1" in (world.folder / "lockgen.lock").read_text()


def test_a_channel_behind_a_password_goes_through_create_and_a_bundle(world, server, tmp_path, cache_dir, monkeypatch):
    monkeypatch.setattr("lockgen.install.bundle.add_tool", lambda *_: None)
    private = LoopbackIndex()
    private.authorization = "Basic " + base64.b64encode(b"me:s3cret").decode()
    ToyChannel(private, "team/stable").add("secret-tool", "1.0", files={"share/secret.txt": "ours"})
    channels = [f"{private.root}/team/stable/", "conda-forge"]
    assert "401" in lock(world, channels, "secret-tool", status=3).text
    (Path.home() / ".netrc").write_text("machine 127.0.0.1 login me password s3cret\n")
    lock(world, channels, "secret-tool")
    world.create()
    assert (world.prefix / "share/secret.txt").read_text() == "ours"
    assert not any(
        b"s3cret" in file.read_bytes() for file in (*world.folder.iterdir(), *world.prefix.glob("conda-meta/*"))
    )

    world.call("bundle", "toy", tmp_path / "bundle")
    private.close()
    for archive in cache_dir.glob("conda/archives/*/secret-tool*"):
        archive.unlink()
    world.call("create", "--from", tmp_path / "bundle", "--prefix", tmp_path / "offline")
    assert (tmp_path / "offline/share/secret.txt").read_text() == "ours"


def test_import_keeps_the_channels_that_still_matter(world, server):
    text = "channels: [pytorch, corp, defaults]\ndependencies:\n- corp::tool\n- helper\n- pip: [alpha]\n"
    Path("environment.yml").write_text(text)
    world.call("import", "environment.yml", "toy", "--python", MINOR, "--gpu", "none", "--no-import-check")
    conda = tomli.loads((world.folder / "env.toml").read_text())["conda"]
    assert conda == {"channels": ["corp", "conda-forge"], "requires": ["corp::tool", "helper"]}
    assert "/corp/" in urls(world)["tool"]


@pytest.mark.parametrize(
    ("channels", "conda", "status", "said"),
    [
        (["defaults"], "tool", 2, "no channel"),
        (["https://me:s3cret@conda.example/c"], "tool", 2, "netrc"),
        (["https://conda.example/t/tk-s3cret/c"], "tool", 2, "netrc"),
        (["../up"], "tool", 2, "neither the name nor the URL"),
        (["conda-forge"], "corp::tool", 2, "not listed"),
        (["corp"], "tool", 2, "to the channels"),
        (["absent", "conda-forge"], "tool", 3, "could not read the conda channel"),
    ],
)
def test_bad_channels_are_named(channels, conda, status, said, world):
    result = lock(world, channels, conda, status=status)
    assert said in result.text and "s3cret" not in result.text


def test_registries_only_permits_no_neighbour_of_conda_forge(session, monkeypatch):
    from lockgen.backends.conda.channel import is_permitted

    assert is_permitted(session, "conda-forge")
    assert not is_permitted(session, "bioconda")
    (Path.home() / ".condarc").write_text("custom_channels:\n  bioconda: https://mirror.example\n")
    assert is_permitted(session, "bioconda")
