import pytest

from lockgen.install.build.failure import build_failure
from lockgen.report.findings import render

ENDING = """
ninja: build stopped: subcommand failed.
Traceback (most recent call last):
  File "cpp_extension.py", line 2104, in _run_ninja_build
subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1.
RuntimeError: Error compiling objects for extension
"""


@pytest.mark.parametrize(
    ("log", "shown", "fix"),
    [
        ('[1/2] nvcc -Werror k.cu\nk.cu(7): error: identifier "x" is undefined\n', "k.cu(7): error", None),
        ("a.cpp:3:1: warning: error: unused\nb.h:1:10: fatal error: cub.h: No such file\n", "b.h:1:10", None),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_120'\n", "nvcc fatal", None),
        ("FAILED: k.o\nKilled\n", "Killed", "MAX_JOBS=1"),
        ("g++: fatal error: Killed signal terminated program cc1plus\n", "g++: fatal", "MAX_JOBS=1"),
        ("ModuleNotFoundError: No module named 'torch'\n", "ModuleNotFound", "[build.toy]"),
        ("ModuleNotFoundError: No module named 'pkg_resources'\n", "ModuleNotFound", "setuptools<82"),
        ("error: command 'gcc' failed: No such file or directory\n", "error: command", "locked compiler"),
        ("ERROR: No matching distribution found for pytest-runner\n", "ERROR", '"pytest-runner"'),
    ],
)
def test_the_cause_is_shown_and_not_the_last_exception(tmp_path, log, shown, fix):
    (tmp_path / "build.log").write_text("running bdist_wheel\n" + log + ENDING)
    finding = build_failure("toy", tmp_path / "build.log", 1)
    assert finding.detail[0].startswith(shown)
    assert render(finding).fix is None if fix is None else fix in render(finding).fix
