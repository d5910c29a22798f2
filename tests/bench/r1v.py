"""The shipped r1v: lock, create, check and the quick commands."""

import shlex
import shutil
from dataclasses import replace

from lockgen.formats.lock_format import read_lock
from lockgen.formats.names import shipped_folder
from lockgen.formats.spec_file import read_spec
from lockgen.session import Session
from tests.bench import peers
from tests.bench.timing import LOCKGEN, Job, bar, in_turns, remove

SHIPPED = shipped_folder() / "r1v"
TARGET = ("--python", "3.11", "--gpu", "H200", "--driver", "550", "--as-of", "2025-02-20")
SYMBOL = "flash_attn_2_cuda.so: undefined symbol: _ZNK3c1011StorageImpl27throw_data_ptr_access_errorEv\n"


def _inputs():
    session = Session.open()
    return session, read_spec(SHIPPED, session.catalogue), read_lock(SHIPPED).pick()


def lock(work, rounds, *, with_conda_lock=False):
    session, spec, shipped = _inputs()
    folder, cache, peer_cache = work / "r1v", work / "cache", work / "peer-cache"

    def unlocked(*caches):
        remove(folder, *caches)
        folder.mkdir()
        shutil.copy(SHIPPED / "env.toml", folder)

    ours, mine = [[*LOCKGEN, "lock", folder]], {"LOCKGEN_CACHE_DIR": cache}
    uv, uv_file = [peers.uv_lock(session, spec, shipped, work / "uv")], work / "uv" / "uv.lock"
    theirs = dict.fromkeys(("UV_CACHE_DIR", "XDG_CACHE_HOME", "MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS"), peer_cache)
    unchecked = [[*ours[0], "--no-import-check"]]
    unchecked_cold = Job("lock --no-import-check, cold", unchecked, lambda: unlocked(cache), mine)
    unchecked_warm = Job("lock --no-import-check, warm", unchecked, unlocked, mine)
    cold = Job("lock, cold", ours, lambda: unlocked(cache), mine)
    warm = Job("lock, warm", ours, unlocked, mine)
    same = Job("lock, nothing changed", ours, None, mine)
    checked = Job("lock --check", [[*ours[0], "--check"]], None, mine)
    uv_cold = Job("uv lock, cold", uv, lambda: remove(uv_file, peer_cache), theirs)
    uv_warm = Job("uv lock, warm", uv, lambda: remove(uv_file), theirs)
    foreign = Job("check uv.lock, warm", [[*LOCKGEN, "check", folder / "uv.lock", *TARGET[:-2]]], None, mine)
    foreign.before = replace(foreign).run
    jobs = [unchecked_cold, unchecked_warm, cold, warm, same, checked, foreign, uv_cold, uv_warm]
    if with_conda_lock:
        command, result = peers.conda_lock(spec, work / "conda"), work / "conda" / "conda-lock.yml"
        jobs.append(Job("conda-lock, cold", [command], lambda: remove(result, peer_cache), theirs))
    in_turns(rounds, *jobs)
    bar("cold lock with --no-import-check over uv lock", unchecked_cold.seconds / uv_cold.seconds, 1.5)
    bar("cold lock over uv lock", cold.seconds / uv_cold.seconds, 4.5)
    if with_conda_lock:
        bar("conda-lock over cold lock", jobs[-1].seconds / cold.seconds, 5, at_least=True)
    bar("warm lock, s", warm.seconds, 1.5)
    bar("warm check of a uv.lock, s", foreign.seconds, 1.5)
    bar("lock with nothing changed, s", same.seconds, 0.3)
    bar("lock --check, s", checked.seconds, 0.5)
    bar("memory, MB", cold.megabytes, 500)


def create(work, rounds):
    """Without flash-attn, whose wheel is on GitHub. Caches are empty on both sides."""
    session, _, shipped = _inputs()
    folder, prefix, cache = work / "r1v", work / "env", work / "cache"
    shutil.copytree(SHIPPED, folder)
    Job("lock", [[*LOCKGEN, "lock", folder]]).run()
    toolchain = shipped.toolchains[shipped.runtime_toolchain]
    stock = [
        peers.micromamba_create(session, shipped.conda, prefix),
        [peers.UV, "sync", "--frozen", "--inexact", "--no-install-package", "flash-attn", "--project", folder],
        peers.micromamba_create(session, toolchain, work / "toolchain"),
    ]
    theirs = dict.fromkeys(("UV_CACHE_DIR", "MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS"), cache)
    theirs |= {"UV_PROJECT_ENVIRONMENT": prefix, "UV_PYTHON": prefix / "bin" / "python"}

    def empty():
        remove(prefix, cache, work / "toolchain")

    def ours(name, *words, before=None):
        return Job(name, [[*LOCKGEN, *words]], before, {"LOCKGEN_CACHE_DIR": cache})

    making = ("create", folder, "--prefix", prefix, "--without", "flash-attn", "--no-import-test")
    peer = Job("micromamba and uv sync", stock, empty, theirs)
    cold, again = ours("create", *making, before=empty), ours("create, nothing to do", *making)
    verify, doctor = ours("verify", "verify", folder, "--prefix", prefix), ours("doctor", "doctor", prefix)
    in_turns(rounds, peer, cold, again, verify, doctor)
    bar("create over micromamba and uv sync", cold.seconds / peer.seconds, 1.05)
    bar("create with nothing to do, s", again.seconds, 1)
    bar("verify, s", verify.seconds, 1)
    bar("doctor, s", doctor.seconds, 2)
    bar("memory of create, MB", cold.megabytes, 500)
    bar("memory of doctor, MB", doctor.megabytes, 300)


def check(work, rounds):
    """The steps of R1-V's setup.sh, written from the spec."""
    first = [str(each) for each in _inputs()[1].requires if each.name not in ("flash-attn", "vllm", "transformers")]
    steps = [first[:-4], *([each] for each in first[-4:]), ["flash-attn", "--no-build-isolation"], ["vllm==0.7.2"]]
    (work / "setup.sh").write_text("".join(f"pip install {shlex.join(step)}\n" for step in steps))
    (work / "log").write_text(SYMBOL)
    command, cache = [[*LOCKGEN, "check", work / "setup.sh", *TARGET]], {"LOCKGEN_CACHE_DIR": work / "cache"}
    cold = Job("check, cold", command, lambda: remove(work / "cache"), cache, status=1)
    warm = Job("check, warm", command, None, cache, status=1)
    explain = Job("explain", [[*LOCKGEN, "explain", work / "log"]], status=1)
    usage = Job("--help", [[*LOCKGEN, "--help"]])
    in_turns(rounds, cold, warm, explain, usage)
    for job, limit in ((cold, 20), (warm, 3), (explain, 0.5), (usage, 0.2)):
        bar(f"{job.name}, s", job.seconds, limit)


def refusal(_work, rounds):
    request = [*LOCKGEN, "solve", *map(str, _inputs()[1].requires), *TARGET]
    solved = Job("solve r1v, warm", [request])
    refused = Job("solve r1v with torch==2.6.0, refused", [[*request, "torch==2.6.0"]], status=1)
    solved.run(), refused.run()
    in_turns(rounds, solved, refused)
    bar("refusal over solution", refused.seconds / solved.seconds, 1.5)
