import base64
import itertools
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.faults import killed_at, with_mounts
from tests.support.wheels import make_wheel


@pytest.fixture
def working(world, monkeypatch):
    """An environment that works, and a lock that has moved on."""
    monkeypatch.setenv("LOCKGEN_RETRIES", "1")
    monkeypatch.setenv("LOCKGEN_TIMEOUT", "1")
    world.channel.add("tool", "1.0")
    world.old = world.lock("alpha==1.0", "beta==1.0")
    world.create()
    world.lock("alpha==2.0", "beta==2.0", conda=["tool"])
    return world


@pytest.mark.parametrize("fault", [429, 503, "cut", "corrupt", "stall"])
def test_a_passing_fault_is_retried(working, fault):
    working.index.fail("/files/beta-2.0", fault, times=1)
    working.server.fail("tool-1.0", fault, times=1)
    working.create()
    working.verify("--deep")


@pytest.mark.parametrize(
    ("side", "fault"),
    [("pip", 404), ("pip", 503), ("pip", "cut"), ("pip", "corrupt"), ("pip", "stall"), ("conda", "corrupt")],
)
def test_a_lasting_fault_leaves_the_environment_as_it_was(working, monkeypatch, side, fault):
    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    before, new = working.snapshot(), (working.folder / "lockgen.lock").read_text()
    (working.index if side == "pip" else working.server).fail("/files/beta-2.0" if side == "pip" else "tool-1.0", fault)
    working.create(status=3)
    assert working.snapshot() == before
    working.rewrite(working.old)
    working.verify("--deep")
    (working.folder / "lockgen.lock").write_text(new)
    working.index.heal()
    working.server.heal()
    working.create()
    working.verify("--deep")


def test_an_index_that_serves_another_file_under_the_locked_name(working):
    path = "/files/beta-2.0-py3-none-any.whl"
    intact = working.index.files[path][0]
    working.index.put(path, make_wheel("beta", "2.0", files={"beta/evil.py": ""})[1])
    assert working.create(status=3).errors[0]["code"] == "hash-mismatch"
    working.index.put(path, intact)
    working.create()
    assert not (working.site / "beta/evil.py").exists()


def test_another_cached_wheel_of_the_version_is_not_taken(world):
    world.lock("alpha==1.0")
    world.create()
    world.index.projects["alpha"].clear()
    world.index.add("alpha", "1.0", tag="py2.py3-none-any", files={"alpha/data.txt": "the other wheel"})
    shutil.rmtree(Path(os.environ["LOCKGEN_CACHE_DIR"], "listings"))
    world.lock("alpha==1.0")
    world.create()
    assert (world.site / "alpha/data.txt").read_text() == "the other wheel"


def test_credentials_are_used_and_never_kept(world, monkeypatch, cache_dir):
    world.index.authorization = "Basic " + base64.b64encode(b"me:s3cret").decode()
    monkeypatch.setenv("UV_DEFAULT_INDEX", world.index.url.replace("://", "://me:s3cret@"))
    world.lock("alpha==1.0")
    assert "s3cret" not in world.create("-v").text
    assert not list(cache_dir.glob("files/*/*")), "uv should have had the login itself"
    for file in (file for root in (cache_dir, world.prefix, world.folder) for file in root.rglob("*")):
        assert not file.is_file() or b"s3cret" not in file.read_bytes(), file


def test_killed_while_downloading(world):
    world.lock("alpha==1.0", "beta==1.0")
    world.downloads()
    world.index.fail("/files/beta", "stall")
    with subprocess.Popen(world.command("create"), start_new_session=True, stderr=subprocess.DEVNULL) as process:
        while not any("/files/beta" in path for _, path, _ in world.index.requests):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert world.verify(status=1).errors[0]["code"] == "unfinished"
    refused = subprocess.run(world.command("run", "--", "true"), capture_output=True, text=True)
    assert refused.returncode == 1 and "unfinished" in refused.stderr
    world.index.heal()
    world.create()
    world.verify("--deep")


@pytest.mark.parametrize(
    "sign",
    [
        lambda world: b'"finished": false' in (world.prefix / ".lockgen/state.json").read_bytes(),
        lambda world: not (world.site / "many/1500.py").exists(),
        lambda world: (world.prefix / "share/tool.txt").exists(),
        lambda world: any(world.site.glob("many/new*")),
        lambda world: (world.site / "many-2.0.dist-info/INSTALLER").exists(),
    ],
    ids=["marked", "removing", "conda", "linking", "recording"],
)
def test_killed_while_changing(world, sign):
    world.channel.add("tool", "1.0")
    world.index.add("many", "1.0", files={f"many/{number}.py": "" for number in range(1490, 2000)})
    world.index.add("many", "2.0", files={f"many/new{number}.py": "" for number in range(500)})
    world.lock("many==1.0", "torch==2.5.1")
    world.create()
    world.lock("many==2.0", "torch==2.5.1", conda=["tool"])
    with subprocess.Popen(world.command("create", "-q"), start_new_session=True, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not sign(world):
            time.sleep(0.001)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    after = world.verify("--deep", status=None)
    assert after.status == 0 or [error["code"] for error in after.errors] == ["unfinished"]
    world.create()
    world.verify("--deep")
    assert len(list(world.site.glob("many/*.py"))) == 501


def test_killed_before_each_of_its_own_writes(world):
    """Each run starts from nothing, and gets one step further."""
    world.lock("torch==2.5.1", "paired==2.5.1")
    for step in itertools.count(0, 2):
        if not killed_at(step, world.prefix, "create", "toy", "--prefix", world.prefix):
            break
        assert world.verify(status=1).errors[0]["code"] == "unfinished"
        world.create()
        assert not world.verify("--deep").json["findings"]
        shutil.rmtree(world.prefix)
    assert step > 8


def test_a_package_is_never_taken_from_another_index(world, monkeypatch, cache_dir):
    world.lock("alpha==1.0")
    world.server.add("alpha", "1.0")
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_FIND_LINKS"):
        monkeypatch.setenv(name, world.server.url)
    world.index.projects["alpha"].pop("alpha-1.0-py3-none-any.whl")
    shutil.rmtree(cache_dir)
    assert "no longer lists" in world.create(status=3).errors[0]["message"]
    assert not [path for _, path, _ in world.server.requests if "alpha" in path]


def test_two_at_once(world):
    world.lock("alpha==1.0", "beta==1.0")
    both = [subprocess.Popen(world.command("create"), stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = sorted(process.communicate()[0] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert "already matches" in said[0] and said[1].startswith("Installed alpha, beta")
    world.verify("--deep")


@pytest.mark.parametrize("full", ["prefix", "cache"])
def test_a_full_disk_on_another_file_system(world, cache_dir, full):
    world.index.add("big", "1.0", files={"big/weights": os.urandom(2**21)})
    world.lock("big==1.0")
    world.prefix.mkdir()
    script = """
        disk=$1; shift
        mount -t tmpfs -o size=1m none "$disk"
        "$@"; echo "first $?"
        "${@/#create/verify}"; echo "verify $?"
        mount -o remount,size=16m "$disk"
        "$@" && "${@/#create/verify}" --deep; echo "second $?"
    """
    done = with_mounts(script, world.prefix if full == "prefix" else cache_dir, *world.command("create"))
    assert all(line in done.stdout for line in ("first 3", "verify 1", "second 0")), done.stdout + done.stderr
    assert "free some space" in done.stderr and "Traceback" not in done.stderr


def test_a_read_only_cache_serves_a_node_with_no_network(world, cache_dir, monkeypatch):
    world.add_extension()
    world.lock("torch==2.5.1", "ext==1.0", more="[build.ext]\n")
    world.create()
    script = 'mount --bind "$1" "$1" && mount -o remount,bind,ro "$1" && shift && "$@"'
    world.prefix = world.prefix.with_name("node")
    for server in (world.index, world.server):
        server.fail("/", 500)
    done = with_mounts(script, cache_dir, *world.command("create"))
    assert done.returncode == 0, done.stderr
    world.verify("--deep")
    assert world.python("import ext; print(ext.BUILT_FOR)") == "2.5.1"
    assert not [file for file in world.site.rglob("*") if file.is_symlink()]

    world.index.heal()
    world.server.heal()
    world.lock("torch==2.5.1", "alpha==1.0")
    done = with_mounts(script, cache_dir, *world.command("create"))
    assert done.returncode == 0, done.stderr
    world.verify("--deep")


def test_a_cache_whose_files_may_not_be_written_serves_too(world, cache_dir):
    world.lock("alpha==1.0")
    world.create("--no-import-test")
    world.prefix = world.prefix.with_name("node")
    # Root is held to file modes only without this capability.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    if as_user and subprocess.run(" ".join([*as_user, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("root cannot give up its right to write here")
    subprocess.run(["chmod", "-R", "a-w", cache_dir], check=True)
    done = subprocess.run([*as_user, *world.command("create", "--no-import-test")], capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", cache_dir], check=True)
    assert done.returncode == 0 and "read-only" in done.stderr, done.stderr
    world.verify("--deep")


def test_a_wheel_cannot_be_named_as_an_option_or_a_path(world):
    world.lock("alpha==1.0")
    file = world.folder / "lockgen.lock"
    intact = file.read_text()
    for old, new in (("alpha-1.0-py3", "../../alpha-1.0-py3"), ("[package.alpha]", '[package."--target=x"]')):
        assert old in intact
        file.write_text(intact.replace(old, new))
        world.create(status=2)
    assert not world.prefix.exists()
