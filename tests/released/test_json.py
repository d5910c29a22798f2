"""Each command's exit status and JSON. Prose and sizes are kept by their type alone."""

import json
import shutil
from pathlib import Path

import pytest

from tests.released import environments
from tests.released.snapshots import assert_kept, types_only
from tests.released.world import NAMES, TARGET, needs_the_locked_python, torch_files, wheel
from tests.support import elves
from tests.support.wheels import LINUX

FREE = {"message", "assumptions", "activate", "text", "size", "bytes", "download_bytes", "removed_bytes"}
MACHINE = ("python", "glibc")
TORCH = wheel("torch", "2.5.1", tag=LINUX, files=torch_files("2.5.1", "12.4"))
ABI_ERROR = (
    "ImportError: /env/lib/python3.11/site-packages/flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so: undefined "
    "symbol: _ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE\n"
)


def text_list(value):
    assert isinstance(value, list) and all(isinstance(each, str) for each in value), value
    return "<list of text>"


def stable(value, free):
    if isinstance(value, list):
        return [stable(each, free) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: types_only(each) if key in free else stable(each, free) for key, each in value.items()}
    kept |= {key: text_list(value[key]) for key in ("assumptions", "detail") if key in value}
    if "severity" in value and "fix" in value:
        # A finding may gain a fix, but not lose one.
        assert isinstance(value["fix"], str | None)
        kept |= {"fix": "<text or null>"} | ({"has a fix": True} if value["fix"] else {})
    return kept


@pytest.fixture
def pinned(world):
    """Runs a command with --json, and compares it with `data/json/NAME.json`. `free` names further keys of prose."""

    def run(name, *words, free=(), stdin=""):
        cut = words.index("--") if "--" in words else len(words)
        result = world.run(*words[:cut], "--json", *words[cut:], status=None, stdin=stdin)
        assert result.stdout, result.stderr
        document = json.loads(world.with_placeholders(result.stdout))
        assert_kept(f"json/{name}.json", {"exit status": result.status, "output": stable(document, {*FREE, *free})})

    return run


def test_solve(world, pinned):
    pinned("solve", "solve", "server==1.0", "kernels", *TARGET)
    pinned("solve-conflict", "solve", "server==1.0", "torch==2.6.0", *TARGET)
    pinned("solve-no-build", "solve", "server==2.0", "kernels", "--no-build", *TARGET)
    pinned("solve-bad-requirement", "solve", "torch=>2", *TARGET)
    pinned("solve-bad-flag", "solve", "--no-such-flag")
    world.index.fail("/simple/", 503)
    pinned("solve-unreachable", "solve", "wheel", *TARGET)


@pytest.mark.parametrize("name", NAMES)
def test_locking_a_released_spec_afresh_gives_the_released_bytes(world, pinned, name):
    lock = world.copy(name) / "lockgen.lock"
    released = lock.read_bytes().decode()
    lock.unlink()
    pinned(f"lock-{name}", "lock", name)
    assert lock.read_bytes().decode() == released


def test_editing_a_spec(pinned):
    pinned("init", "init", "toy", "server==1.0", *TARGET)
    pinned("init-twice", "init", "toy", *TARGET)
    pinned("lock-check-no-lock", "lock", "toy", "--check")
    pinned("add", "add", "toy", "kernels")
    pinned("add-conflict", "add", "toy", "torch==2.6.0")
    pinned("remove", "remove", "toy", "kernels")
    pinned("remove-absent", "remove", "toy", "kernels")
    Path("envs/toy/env.toml").write_text('requires = []\n[target]\npyhton = "3.11"\n')
    pinned("lock-bad-spec", "lock", "toy")


def test_reading_a_lock(world, pinned):
    world.copy("sources")
    pinned("lock-check", "lock", "sources", "--check")
    pinned("why", "why", "sources", "torch", free=["held_by"])
    pinned("why-absent", "why", "sources", "absent")
    pinned("export", "export", "sources", "--format", "requirements", "-o", "requirements.txt")
    pinned("export-bad-output", "export", "sources", "--format", "pylock", "-o", "env.toml")


def test_list(world):
    world.copy("variant")
    Path("envs/unlocked").mkdir()
    shutil.copy("envs/variant/env.toml", "envs/unlocked")
    Path(shutil.copytree("envs/variant", "envs/stale"), "env.toml").write_text('requires = ["models"]\n')
    Path(shutil.copytree("envs/variant", "envs/malformed"), "env.toml").write_text("requires = [\n")
    document = stable(world.run("list", "--json").json, {*FREE, "target"})
    for entry in document["environments"]:
        if entry["shipped"]:
            entry |= types_only({key: entry[key] for key in ("folder", "python", "torch")})
    assert_kept("json/list.json", document)


def test_plans(pinned):
    Path("good.sh").write_text("pip install server==1.0 'models<5'\n")
    Path("bad.sh").write_text("pip install torch==2.8.0\npip install models>=4\n")
    pinned("check", "check", "good.sh", *TARGET)
    pinned("check-broken", "check", "bad.sh", *TARGET, free=["patch"])
    pinned("check-each", "check", "--each", "good.sh", "bad.sh", *TARGET)
    pinned("check-no-file", "check", "absent.sh", *TARGET)
    pinned("import", "import", "good.sh", "toy", *TARGET)
    pinned("import-twice", "import", "good.sh", "toy", *TARGET)


def test_explain(pinned):
    pinned("explain", "explain", stdin=ABI_ERROR)
    pinned("explain-unknown", "explain", stdin="It does not work.\n")


@needs_the_locked_python
def test_an_environment_of_another_tool(world, pinned):
    prefix = world.venv("theirs", TORCH, wheel("models", "4.0"))
    pinned("install", "install", "server", "--prefix", prefix)
    pinned("install-conflict", "install", "server==1.0", "torch==2.6.0", "--prefix", prefix)
    pinned("doctor", "doctor", prefix, free=MACHINE)
    pinned("doctor-no-environment", "doctor", "absent")
    pinned("record-image", "catalogue", "record-image", "registry.example/mine:1", "--prefix", prefix)


@needs_the_locked_python
def test_doctor_reads_binaries_and_finds_a_repair(world, pinned):
    torch = wheel("torch", "2.5.1", tag=LINUX, files=elves.torch_files("2.5.1", elves.ALWAYS, elves.OLD_ABI))
    fits = wheel("fits", "1.0", ["torch"], tag=LINUX, files={"fits/_C.so": elves.extension(elves.ALWAYS)})
    files = {"server/_C.so": elves.extension(elves.SINCE_26)}
    server = wheel("server", "2.0", ["torch==2.6.0", "models>=4"], tag=LINUX, files=files)
    prefix = world.venv("broken", torch, fits, server, wheel("models", "4.0"))
    pinned("doctor-broken", "doctor", prefix, free=[*MACHINE, "command"])


@needs_the_locked_python
def test_an_environment_of_its_own(world, pinned):
    world.copy("compiled")
    here = ("compiled", "--prefix", world.prefix)
    pinned("run-not-created", "run", *here, "--", "true")
    pinned("create-prefix-taken", "create", "compiled", "--prefix", "tools")
    pinned("create", "create", *here)
    pinned("verify", "verify", *here)
    world.run("run", *here, "--", "sh", "-c", "exit 7", status=7)
    pinned("cache-list", "cache", "list", free=["path"])
    pinned("bundle", "bundle", "compiled", "bundle")
    shutil.rmtree("bundle")
    pinned("bundle-folder-taken", "bundle", "compiled", "tools")
    pinned("cache-clear", "cache", "clear", "kernels")


@needs_the_locked_python
def test_a_damaged_environment(world, pinned):
    world.copy("compiled")
    environments.restore(world, "compiled")
    next(world.prefix.glob("lib/*/site-packages/models/__init__.py")).write_text("damaged")
    here = ("compiled", "--prefix", world.prefix)
    pinned("verify-damaged", "verify", *here)
    pinned("create-repair", "create", *here)


def test_upkeep(pinned):
    pinned("cache-dir", "cache", "dir")
    pinned("cache-clear-bad-flags", "cache", "clear", "kernels", "--keep-builds")
    pinned("catalogue", "catalogue", "show", free=["covered", "files"])
    pinned("catalogue-package", "catalogue", "show", "kernels", free=["file"])
    pinned("catalogue-gpus", "catalogue", "show", "gpus", free=["gpus"])
    pinned("catalogue-images", "catalogue", "show", "images", free=["images"])
    pinned("catalogue-absent", "catalogue", "show", "absent")
    pinned("catalogue-refresh", "catalogue", "refresh", "--output", "rows", free=["added"])


def test_catalogue_exports(world, pinned):
    del world.index.projects["torch"]
    world.index.add("torch", "2.5.1", tag=LINUX, files=elves.torch_files("2.5.1", elves.ALWAYS))
    pinned("catalogue-exports", "catalogue", "exports", "--output", "symbols")
