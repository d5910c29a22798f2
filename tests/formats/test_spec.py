from datetime import datetime, timezone
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.formats.drift import inputs_of
from lockgen.formats.spec_edit import add_requirements, remove_requirements
from lockgen.formats.spec_file import parse_spec, read_spec, read_spec_text, render_spec
from lockgen.formats.values import canonical, parse_as_of, parse_wanted
from lockgen.model.errors import BadInput
from lockgen.report.findings import render
from tests.support.locks import SPEC
from tests.support.repositories import write_files

CATALOGUE = load_catalogue()


def spec(text):
    return parse_spec(text, Path("envs/x"), CATALOGUE)


def test_defaults_do_not_come_from_this_machine():
    target = spec("").target
    assert (target.python, target.platform, target.glibc) == (Version("3.11"), "linux-64", Version("2.28"))
    assert target.driver is None
    assert target.gpus is None
    assert spec("target.gpus = []").target.cpu_only


def test_an_image_gives_python_and_glibc():
    target = spec('[target]\nbase = "nvcr.io/nvidia/pytorch:23.12-py3"').target
    assert (target.python_minor, target.glibc) == ("3.10", Version("2.35"))


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("python = 3.10", "python", "3.10"),
        ("python = '3.10.*'", "python", "3.10"),
        ("driver = 550", "driver", "550"),
        ("driver = 550.120", "driver", "550.120"),
        ("driver = '550.54.15'", "driver", "550.54.15"),
        ("glibc = 2.30", "glibc", "2.30"),
        ("platform = 'arm64'", "platform", "linux-aarch64"),
    ],
)
def test_values_are_read_as_typed(line, field, value):
    assert str(getattr(spec(f"[target]\n{line}").target, field)) == value


@pytest.mark.parametrize("gpu", ['"NVIDIA H100 80GB HBM3"', '"h100"', '"9.0"', "9.0", '"sm_90"'])
def test_gpu_spellings(gpu):
    assert [one.arch for one in spec(f"[target]\ngpus = [{gpu}]").target.gpus] == [90]


@pytest.mark.parametrize(
    "text", ["2025-02-27", "2025/2/27", "20250227", "27.02.2025", "02/27/2025", "27 Feb 2025", "February 27th, 2025"]
)
def test_a_day_stands_for_its_end(text):
    assert parse_as_of(text) == datetime(2025, 2, 27, 23, 59, 59, 999_999, timezone.utc)


@pytest.mark.parametrize("value", ["2025-02-27T13:00:00+01:00", "2025-02-27 12:00:00", '"2025-02-27T12:00Z"'])
def test_times_are_in_utc(value):
    assert spec(f"as-of = {value}").as_of == datetime(2025, 2, 27, 12, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("text", "line", "cause", "fix"),
    [
        ("\nrequries = []", 2, "requries: unknown key", "requires"),
        ('python = "3.11"', 1, "unknown key", "[target]"),
        ("[target]\nrequires = []", 2, "target.requires", "above the first"),
        ('[target]\ngpus = [\n"A100",\n"H1000",\n]', 4, "H1000", "H100"),
        ('[target]\ngpus = "A100"', 2, "must be a list", '["A100"]'),
        ("[target]\ndriver = 550.54.15", 2, "not valid TOML", 'driver = "550.54.15"'),
        ("[target]\ndriver = 12.4", 2, "CUDA version", "nvidia-smi"),
        ("[target]\npython = 3.1", 2, "too old", "3.10"),
        ('[target]\nbase = "nvcr.io/nvidia/pytorch:23.12-py3"\npython = "3.12"', 3, "has Python 3.10", "remove"),
        ('as-of = "01/02/2025"', 1, "ambiguous", "2025-01-02 or 2025-02-01"),
        ('as-of = "2025-02-30"', 1, "not a date", "2025-02-27"),
        ('requires = [\n"a",\n"torch=2.5.1"]', 3, "not a requirement", "torch==2.5.1"),
        ('requires = ["--index-url=http://x.example"]', 1, "option", "import"),
        ('requires = ["a\\n--pre"]', 1, "line break", None),
        ('requires = ["a @ ext::sh"]', 1, "not a URL", "https://"),
        ("requires = [\u201ctorch\u201d]", 1, "not valid TOML", "straight"),
        ('[conda]\nrequires = ["other::x"]', 2, "channel", "drop"),
        ('[build.x]\nenv = { "A B" = "1" }', 2, "environment variable", None),
        ("[build.flash_attn]\n[build.Flash-Attn]", 2, "second table", "merge"),
    ],
)
def test_bad_input_names_the_place_and_a_way_on(text, line, cause, fix):
    with pytest.raises(BadInput) as caught:
        spec(text)
    (finding,) = caught.value.problems
    assert (finding.file, finding.line) == ("envs/x/env.toml", line)
    assert cause in render(finding).message
    assert fix is None or fix in render(finding).fix


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Flash_Attn [B,a] >= 2 , <3", "flash-attn[a,b]<3,>=2"),
        ("-e ./my project/[Dev]", "-e ./my project[dev]"),
        ("-e.", "-e ."),
        ("src/trainer", "./src/trainer"),
        ("x-1.0-py3-none-any.whl", "./x-1.0-py3-none-any.whl"),
        ("trainer[dev] @ ../trainer", "../trainer[dev]"),
        ("file:///srv/a%20b", "/srv/a b"),
        (
            "-e git+https://h.example/r.git@v1#egg=r&subdirectory=py",
            "r @ git+https://h.example/r.git@v1#subdirectory=py",
        ),
        ("git+https://me:hunter2@h.example/r.git@v1", "git+https://h.example/r.git@v1"),
        ("git+ssh://git@h.example/r.git", "git+ssh://git@h.example/r.git"),
        ("x @ https://h.example/x.whl?token=hunter2&v=1", "x @ https://h.example/x.whl?v=1"),
    ],
)
def test_requirements_have_one_form_with_no_credential(text, expected):
    assert canonical(parse_wanted(text)) == expected


def test_rendering_gives_the_same_spec_whatever_the_comments():
    original = spec(SPEC)
    text = render_spec(
        original, ["one\n[target]\x00"], {"flash-attn": 'two\rrequires = ["x"]', "gpus": "three"}, ["end"]
    )
    assert spec(text) == original
    assert "    # two\n" in text


LAID_OUT = """\
# Our trainer
requires = [
    # serving
    "vllm==0.7.2",   # do not bump
    "Flash_Attn",
]

[target]   # the cluster
python = 3.10
"""


def test_adding_a_package_that_is_there_replaces_its_line():
    edited = add_requirements(LAID_OUT, map(parse_wanted, ["vllm==0.8.5", "trl"]))
    assert edited == LAID_OUT.replace("0.7.2", "0.8.5").replace('Attn",\n', 'Attn",\n    "trl",\n')


def test_removing_keeps_the_rest():
    assert remove_requirements(LAID_OUT, ["flash-attn"]) == LAID_OUT.replace('    "Flash_Attn",\n', "")
    with pytest.raises(BadInput, match="does not ask for vlm") as caught:
        remove_requirements(LAID_OUT, ["vlm"])
    assert "vllm" in render(caught.value.problems[0]).fix


@pytest.mark.parametrize(
    "text", ["", "[target]\npython = 3.10", "requires = []", 'requires = [\n  "a" # last\n]', "requires = [ # none\n]"]
)
def test_adding_to_any_layout(text):
    edited = spec(add_requirements(text, [parse_wanted('b; python_version < "4"')]))
    assert list(map(str, edited.requires)) == [*map(str, spec(text).requires), 'b; python_version < "4"']
    assert edited.target == spec(text).target


def test_an_edit_keeps_windows_line_ends_and_the_mark(tmp_path):
    (tmp_path / "env.toml").write_bytes(b"\xef\xbb\xbf" + LAID_OUT.replace("\n", "\r\n").encode())
    assert inputs_of(read_spec(tmp_path, CATALOGUE)) == inputs_of(spec(LAID_OUT))
    trl = [parse_wanted("trl")]
    assert add_requirements(read_spec_text(tmp_path), trl) == "\ufeff" + add_requirements(LAID_OUT, trl).replace(
        "\n", "\r\n"
    )


def test_projects_are_known_by_name_and_repositories_by_url(tmp_path):
    write_files(tmp_path, {"src/pyproject.toml": '[project]\nname = "trainer"\nversion = "1"'})
    text = 'requires = ["-e ./src[dev]", "git+https://h.example/trl.git@v1"]'
    assert remove_requirements(text, ["trainer", "trl"], tmp_path) == "requires = []"
    assert add_requirements(text, [parse_wanted("git+https://h.example/trl@v2")]).count("trl") == 1


@settings(max_examples=150)
@given(st.integers(0, len(SPEC)), st.integers(0, 12), st.text('"[]{}=#\n\\.,-/:@; 019ae\x00\u0663', max_size=6))
def test_a_damaged_spec_is_read_or_refused(start, length, insert):
    text = SPEC[:start] + insert + SPEC[start + length :]
    try:
        read = spec(text)
    except BadInput as error:
        assert error.problems[0].file == "envs/x/env.toml"
    else:
        assert spec(render_spec(read)).target == read.target
        assert str(spec(add_requirements(text, [parse_wanted("added")])).requires[-1]) == "added"


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*"a1.[]@;=#?&/ -'\"(:%", "-e ", "git+https://", "file://", "egg=", ".whl"]), max_size=9)
)
def test_any_requirement_is_stable_or_refused(parts):
    try:
        wanted = parse_wanted("".join(parts))
    except BadInput:
        return
    assert canonical(parse_wanted(str(wanted))) == canonical(wanted)
