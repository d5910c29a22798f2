"""The usual size beside ten times that, on a loopback index."""

from contextlib import closing

from tests.bench.r1v import SYMBOL
from tests.bench.timing import LOCKGEN, Job, bar, in_turns, remove
from tests.support.index import LoopbackIndex
from tests.support.universe import write_spec

PACKAGES, STEPS, ROWS, LOG_LINES = 170, 10, 5000, 10_000


def growth(work, rounds):
    with closing(LoopbackIndex()) as index:
        for number in range(PACKAGES * 10):
            index.add(f"p{number}", "1.0", [f"p{number // 2}"] if number else [])
        for what, make in (("packages", _lock), ("steps", _plan), ("catalogue rows", _rows), ("log lines", _log)):
            jobs = [make(work / f"{what} {factor}", factor) for factor in (1, 10)]
            for job in jobs:
                job.variables |= {"UV_DEFAULT_INDEX": index.url, "LOCKGEN_CACHE_DIR": work / "cache"}
                job.run()
            in_turns(rounds, *jobs)
            bar(f"time at ten times the {what}", jobs[1].seconds / jobs[0].seconds, 10)
            bar(f"memory at ten times the {what}", jobs[1].megabytes / jobs[0].megabytes, 10)


def _lock(folder, factor):
    count = PACKAGES * factor
    write_spec(folder, *(f"p{number}" for number in range(count // 2, count)))
    generated = [folder / name for name in ("lockgen.lock", "uv.lock", "pyproject.toml", "conda-lock.yml")]
    return Job(f"lock, {count} packages", [[*LOCKGEN, "lock", folder]], lambda: remove(*generated))


def _plan(folder, factor):
    file = _write(folder, "setup.sh", (f"pip install p{number * 7}\n" for number in range(STEPS * factor)))
    return Job(f"check, {STEPS * factor} steps", [[*LOCKGEN, "check", file]])


def _rows(folder, factor):
    row = '[[bound]]\npackage = "q{0}"\nversions = "<2"\ndependency = "q{0}x"\nrequires = "<5"\n'
    file = _write(folder, "rows.toml", map(row.format, range(ROWS * factor)))
    return Job(f"solve, {ROWS * factor} more rows", [[*LOCKGEN, "solve", "p100"]], None, {"LOCKGEN_CATALOGUE": file})


def _log(folder, factor):
    lines = [f"[rank{number % 8}]: step {number} loss 0.{number}\n" for number in range(LOG_LINES * factor)]
    file = _write(folder, "log", [*lines, SYMBOL])
    return Job(f"explain, {len(lines)} lines", [[*LOCKGEN, "explain", file]], status=1)


def _write(folder, name, lines):
    folder.mkdir()
    (folder / name).write_text("".join(lines))
    return folder / name
