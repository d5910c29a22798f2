"""`check` and `import` of plans that name indexes."""

from pathlib import Path

from tests.support.pages import add_torches, built, notes, put_page
from tests.support.wheels import make_wheel
from tests.support.world import MINOR

TARGET = ("--python", MINOR, "--gpu", "A100", "--driver", "550", "--json")


def check(world, text, name="setup.sh", status=0):
    Path(name).write_text(text)
    return world.call("check", name, *TARGET, "--no-import-check", status=status)


def test_check_reads_a_page_and_chooses_as_the_installer_does(world, corp):
    add_torches(world.index, "2.5.1", "2.6.0")
    page = put_page(corp, "/links.html", [built("ext", f"1.0+pt{minor}cu124") for minor in (25, 26)])
    assert check(world, f"pip install torch==2.6.0 ext -f {page}\npip install alpha").versions["ext"] == "1.0+pt26cu124"
    # pip takes the highest label, whatever the torch.
    broken = check(world, f"pip install torch==2.5.1 ext -f {page}", status=1)
    assert [(each["code"], each["package"]) for each in broken.errors] == [("torch-mismatch", "ext")]
    check(world, f"pip install torch==2.5.1 ext==1.0+pt25cu124 -f {page}")


def test_pip_takes_a_higher_namesake_and_uv_does_not(world, corp):
    corp.add("alpha", "0.1")
    by_pip = check(world, f"pip install alpha --extra-index-url {corp.url}")
    assert by_pip.versions["alpha"] == "2.0"
    assert notes(by_pip, "wrong-package")[0]["package"] == "alpha"
    assert check(world, f"uv pip install --system alpha --extra-index-url {corp.url}").versions["alpha"] == "0.1"
    assert check(world, f"pip install alpha -i {corp.url}").versions["alpha"] == "0.1"
    page = put_page(corp, "/links.html", [make_wheel("alpha", "0.2")])
    assert check(world, f"pip install alpha --no-index -f {page}").versions["alpha"] == "0.2"
    check(world, f"pip install alpha beta -i {corp.url}", status=1)


def test_a_projects_explicit_index_gives_only_what_is_tied_to_it(world, corp):
    for name in ("alpha", "beta"):
        corp.add(name, "0.1")
    project = '[project]\nname = "it"\nversion = "1"\ndependencies = ["alpha", "beta"]\n'
    project += f'[[tool.uv.index]]\nname = "corp"\nurl = "{corp.url}"\nexplicit = true\n'
    result = check(world, project + '[tool.uv.sources]\nalpha = { index = "corp" }\n', "pyproject.toml")
    assert (result.versions["alpha"], result.versions["beta"]) == ("0.1", "2.0")
