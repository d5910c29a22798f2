from pathlib import Path

import pytest

from lockgen.model.errors import BadInput
from lockgen.runtime.settings import load_settings, user_folder
from lockgen.session import Session
from tests.support.repositories import write_files


def test_flags_outrank_the_users_file_which_outranks_the_sites(monkeypatch):
    def mirrors(**pairs):
        return "[mirrors]\n" + "".join(f'"http://{host}.test" = "http://{to}.test"\n' for host, to in pairs.items())

    write_files(Path.home() / "site", {"config.toml": "retries = 7\ntimeout = 9\n" + mirrors(a="s", b="s", c="s")})
    write_files(user_folder(), {"config.toml": "\ufeffretries = 5\r\n" + mirrors(a="u", b="u")})
    settings = load_settings(mirrors=["http://a.test=http://flag.test"])
    assert (settings.retries, settings.timeout) == (5, 9)
    assert [settings.rewrite(f"http://{host}.test/x") for host in "abcd"] == [
        f"http://{host}.test/x" for host in ("flag", "u", "s", "d")
    ]


def test_a_mirror_of_one_host_does_not_catch_a_longer_name():
    settings = load_settings(mirrors=["http://git.test=http://mirror.test"])
    assert settings.rewrite("http://git.test.example/x") == "http://git.test.example/x"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("cache_dir = 'x'", "did you mean cache-dir"),
        ("retries = '3'", "retries: must be a whole number, not '3' remove the quotes"),
        ("a b", "TOML"),
    ],
)
def test_a_bad_settings_file_is_named(text, says):
    write_files(user_folder(), {"config.toml": text})
    with pytest.raises(BadInput) as error:
        load_settings()
    finding = error.value.findings[0]
    assert says in f"{finding.message} {finding.fix}"
    assert finding.file.endswith("config.toml")


def test_the_index_is_uvs_then_pips_and_never_that_of_a_project_here(monkeypatch, tmp_path):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    write_files(tmp_path, {"uv.toml": 'index-url = "http://project.test/simple"\n'})
    write_files(Path.home(), {".config/pip/pip.conf": "[global]\nindex_url = http://pip.test/simple/\n"})
    assert Session.open().index_url == "http://pip.test/simple"
    write_files(Path.home(), {".config/uv/uv.toml": 'index-url = "http://uv.test/simple"\n'})
    assert Session.open().index_url == "http://uv.test/simple"
