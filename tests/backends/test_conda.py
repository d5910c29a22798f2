import base64
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timezone

import pytest
from packaging.version import Version

from lockgen.backends.conda.channel import package_path, public_channel_url
from lockgen.backends.conda.prefix import fetch_conda, install_conda
from lockgen.backends.conda.solve import solve_conda
from lockgen.model.errors import BadInput, Refusal, Undecided, Unreachable
from lockgen.model.target import Gpu, Target
from lockgen.report.findings import render
from lockgen.session import Session
from tests.support.channel import ToyChannel

TARGET = Target(Version("3.11"), glibc=Version("2.28"))


@pytest.fixture
def channel(server, monkeypatch, cache_dir):
    (cache_dir / "conda").unlink()
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    toy = ToyChannel(server)
    toy.add("lib", "1.0", uploaded="2023-01-01")
    toy.add("lib", "2.0", uploaded="2024-01-01")
    toy.add("tool", "1.0", ["lib"], uploaded="2023-01-01")
    return toy


def solved(specs, target=TARGET, **options):
    session = Session.open()
    return solve_conda(session, specs, target, cuda=session.catalogue.newest_cuda(target), **options)


def versions(specs, target=TARGET, **options):
    return {package.name: package.version for package in solved(specs, target, **options)}


def test_as_of_and_preferences_hold_versions_back(channel):
    day = datetime(2023, 6, 1, tzinfo=timezone.utc)
    old, new = solved(["tool"], as_of=day), solved(["conda-forge::tool"])
    assert [(package.name, package.version) for package in new] == [("lib", "2.0"), ("tool", "1.0")]
    assert old[0].version == "1.0"
    assert solved(["tool"], prefer=old) == old
    assert solved(["tool"], prefer=new, as_of=day) == old
    assert solved(["tool", "lib >=2"], prefer=old) == new


def test_virtual_packages_come_from_the_target(channel, monkeypatch):
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "12.4")
    channel.add("lib", "3.0", ["__glibc >=2.34"])
    channel.add("lib", "4.0", ["__cuda >=12.4"])
    with_gpu = replace(TARGET, gpus=(Gpu("H100", 90),))
    assert versions(["lib"]) == {"lib": "2.0"}
    assert versions(["lib"], replace(TARGET, glibc=Version("2.35"))) == {"lib": "3.0"}
    assert versions(["lib"], replace(with_gpu, driver=Version("535"))) == {"lib": "2.0"}
    assert versions(["lib"], replace(with_gpu, driver=Version("550"))) == {"lib": "4.0"}


def test_a_second_solve_asks_the_channel_nothing(channel, server):
    first = solved(["tool"])
    server.requests.clear()
    assert solved(["tool"]) == first
    assert server.requests == []


@pytest.mark.parametrize(
    ("spec", "said"),
    [("toool", "did you mean tool?"), ("nvidia::tool", "names a channel"), ("tool >>1 [", "not a conda requirement")],
)
def test_bad_requirements_are_named(channel, spec, said):
    with pytest.raises(BadInput) as raised:
        solved([spec])
    assert said in f"{raised.value} {render(raised.value.problems[0]).fix}"


def test_a_conflict_is_a_refusal(channel):
    with pytest.raises(Refusal, match="lib >=9") as raised:
        solved(["tool", "lib >=9"])
    assert raised.value.problems[0].code == "no-solution"


@pytest.mark.parametrize(
    "text",
    [
        "channel_alias: {root}/\n",
        "\ufeffcustom_channels:\r\n  conda-forge: {root}\r\nchannel_alias: {root}/other\r\n",
        "mirrored_channels:\n  conda-forge:\n    - {root}/conda-forge\n",
    ],
)
def test_condarc_names_the_mirror(channel, server, monkeypatch, text):
    monkeypatch.delenv("CONDA_CHANNEL_ALIAS")
    with open(os.path.expanduser("~/.condarc"), "w", encoding="utf-8", newline="") as file:
        file.write(text.format(root=server.root))
    assert public_channel_url() == f"{server.root}/conda-forge"
    assert "tool" in versions(["tool"])


def test_a_broken_condarc_is_named_without_its_text(tmp_path, monkeypatch):
    (tmp_path / "rc").write_text("ssl_verify: true\nchannel_alias: [https://me:hunter2@mirror.example\n")
    monkeypatch.setenv("CONDARC", str(tmp_path / "rc"))
    with pytest.raises(BadInput) as raised:
        public_channel_url()
    assert raised.value.problems[0].file == str(tmp_path / "rc")
    assert "hunter2" not in str(raised.value.problems)


def test_lockgens_mirror_serves_but_is_not_recorded(channel, server, monkeypatch, tmp_path):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"{server.root}/elsewhere")
    session = Session.open(mirrors=[f"{server.root}/elsewhere={server.root}"])
    packages = solve_conda(session, ["lib"], TARGET)
    install_conda(session, packages, tmp_path / "env", "linux-64")
    assert (tmp_path / "env/share/lib.txt").read_text() == "2.0"
    assert conda_url(packages[0]) == f"{server.root}/elsewhere/conda-forge/linux-64/lib-2.0-0.tar.bz2"


@pytest.mark.parametrize("way", ["address", "netrc"])
def test_a_login_is_used_and_never_stored(channel, server, monkeypatch, tmp_path, way):
    server.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    if way == "address":
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root.replace("://", "://me:hunter2@"))
    else:
        with open(os.path.expanduser("~/.netrc"), "w") as file:
            file.write("machine 127.0.0.1 login me password hunter2\n")
    session = Session.open()
    packages = solve_conda(session, ["lib"], TARGET)
    install_conda(session, packages, tmp_path / "env", "linux-64")
    stored = [file.read_text() for file in (tmp_path / "env/conda-meta").iterdir()]
    assert "hunter2" not in str([packages, conda_url(packages[0]), stored])


def test_a_failing_channel_is_unreachable(channel, server, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root.replace("://", "://me:hunter2@"))
    server.fail("repodata", 403)
    with pytest.raises(Unreachable, match="could not read the conda channel") as raised:
        solved(["lib"])
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("fault", ["stall", "corrupt"])
def test_a_bad_index_is_given_up_and_not_kept(channel, server, monkeypatch, fault):
    monkeypatch.setenv("LOCKGEN_TIMEOUT", "0.3")
    server.fail("repodata.json", fault)
    with pytest.raises(Unreachable, match="could not read the conda channel"):
        solved(["lib"])
    server.heal()
    monkeypatch.delenv("LOCKGEN_TIMEOUT")
    assert versions(["lib"]) == {"lib": "2.0"}


def test_installing_changes_only_what_differs(channel, session, tmp_path):
    prefix = tmp_path / "my env"
    install_conda(session, solved(["tool", "lib 1.0"]), prefix, "linux-64")
    untouched = (prefix / "conda-meta/tool-1.0-0.json").stat().st_mtime_ns
    install_conda(session, solved(["tool"]), prefix, "linux-64")
    assert (prefix / "share/lib.txt").read_text() == "2.0"
    assert (prefix / "conda-meta/tool-1.0-0.json").stat().st_mtime_ns == untouched
    install_conda(session, solved(["lib"]), prefix, "linux-64")
    assert os.listdir(prefix / "share") == ["lib.txt"]


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_micromamba_reads_the_prefix(channel, session, tmp_path):
    packages = solved(["tool"])
    install_conda(session, packages, tmp_path / "env", "linux-64")
    command = ["micromamba", "list", "--explicit", "-p", tmp_path / "env"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(conda_url(package) in listing for package in packages)


def test_reinstalling_mends_damage_that_reached_the_cache(channel, session, tmp_path):
    packages = solved(["lib"])
    install_conda(session, packages, tmp_path / "env", "linux-64")
    (tmp_path / "env/share/lib.txt").write_text("bad")
    install_conda(session, packages, tmp_path / "env", "linux-64", reinstall=["lib"])
    install_conda(session, packages, tmp_path / "other", "linux-64")
    assert {(tmp_path / name / "share/lib.txt").read_text() for name in ("env", "other")} == {"2.0"}


def test_a_record_cut_short_is_installed_again(channel, session, tmp_path):
    install_conda(session, solved(["lib"]), tmp_path / "env", "linux-64")
    record = tmp_path / "env/conda-meta/lib-2.0-0.json"
    record.write_text('{"name": "li')
    install_conda(session, solved(["lib"]), tmp_path / "env", "linux-64")
    assert json.loads(record.read_text())["files"] == ["share/lib.txt"]


def test_a_wrong_hash_installs_nothing(channel, server, session, tmp_path):
    packages = solved(["tool"])
    server.fail("lib-2.0", "corrupt")
    with pytest.raises(Undecided, match="sha256"):
        install_conda(session, packages, tmp_path / "env", "linux-64")
    assert not (tmp_path / "env").exists()


def test_a_bundle_installs_offline_and_is_checked(channel, server, session, tmp_path):
    packages = solved(["tool"])
    copies = [shutil.copy(file, tmp_path) for file in fetch_conda(session, packages)]
    shutil.rmtree(session.settings.cache_dir)
    server.requests.clear()
    install_conda(session, packages, tmp_path / "env", "linux-64", local=tmp_path)
    assert (tmp_path / "env/share/tool.txt").exists()
    assert server.requests == []
    shutil.copy(*copies)
    with pytest.raises(Undecided, match="does not have the locked hash"):
        install_conda(session, packages, tmp_path / "other", "linux-64", local=tmp_path)


@pytest.mark.parametrize("change", [{"filename": "../../x.conda"}, {"subdir": ".."}])
def test_a_strangers_lock_cannot_leave_the_cache(channel, session, tmp_path, change):
    with pytest.raises(BadInput):
        install_conda(session, [replace(solved(["lib"])[0], **change)], tmp_path / "env", "linux-64")


def test_exiting_straight_after_a_solve_is_clean(channel):
    program = (
        "from packaging.version import Version\n"
        "from lockgen.model.target import Target\n"
        "from lockgen.backends.conda.solve import solve_conda\n"
        "from lockgen.session import Session\n"
        "solve_conda(Session.open(), ['tool'], Target(Version('3.11')))\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def conda_url(package):
    return f"{public_channel_url()}/{package_path(package)}"
