import json
import threading
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.model.errors import BadInput
from lockgen.refresh.refresh import refresh
from lockgen.report.findings import render
from lockgen.session import Session
from tests.support.stacks import build, target
from tests.support.wheels import LINUX

FLASH = "/repos/Dao-AILab/flash-attention/releases?per_page=30"
OTHERS = [f"/repos/{name}/releases?per_page=30" for name in ("state-spaces/mamba", "Dao-AILab/causal-conv1d")]
NEW = "flash_attn-2.9.0+cu13torch2.16cxx11abiTRUE-cp311-cp311-linux_x86_64.whl"
LATE = "flash_attn-2.6.3+cu123torch2.5cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"
UNHASHED = "flash_attn-2.7.3+cu12torch2.6cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"
OUT = Path("refreshed")


def release(tag, published, *assets):
    return {"tag_name": tag, "published_at": f"{published}T00:00:00Z", "assets": list(assets)}


def asset(name, uploaded, digest=None, state="uploaded"):
    return {"name": name, "size": 7, "state": state, "digest": digest, "created_at": f"{uploaded}T01:00:00Z"}


@pytest.fixture
def github(server, index):
    index.add("torch", "2.5.1", tag=LINUX)
    first = [
        release(
            "v2.9.0",
            "2027-02-01",
            asset(NEW, "2027-02-01", "sha256:" + "a" * 64),
            asset(NEW.replace("311", "312"), "2027-02-01", state="starter"),
            asset("flash_attn-2.9.0.tar.gz", "2027-02-01"),
        )
    ]
    second = [
        release("v2.7.3", "2025-01-10", asset(UNHASHED, "2025-01-10", "sha256:" + "b" * 64)),
        release("v2.6.3", "2024-07-25", asset(LATE, "2027-01-05")),
    ]
    server.put(
        FLASH, json.dumps(first).encode(), {"Link": f'<{server.root}/repositories/1/releases?page=2>; rel="next"'}
    )
    server.put("/repositories/1/releases?page=2", json.dumps(second).encode())
    for path in OTHERS:
        server.put(path, b"[]")
    return server


def run(server, *, direct=False, token=None):
    """`direct` makes the server the API itself; a mirror's host may be contacted."""
    prefix = "https://unused.example" if direct else "https://api.github.com"
    session = Session.open(mirrors=[f"{prefix}={server.root}"])
    return refresh(session, OUT, token=token, **({"github_api": server.root} if direct else {}))


def wheels(as_of=None):
    return {wheel.filename: wheel for wheel in load_catalogue([OUT]).release_wheels("flash-attn", target(), as_of)}


def tokens(server):
    return {headers.get("Authorization") for _, _, headers in server.requests}


def test_the_index_part_runs_alone_behind_a_firewall_and_takes_effect(index, lockgen):
    index.add("torch", "2.5.1", tag=LINUX)
    index.add("torch", "9.0.0", ["cuda-toolkit==14.1.0"], tag=LINUX, uploaded="2030-01-02")
    index.add("vllm", "9.0", ["torch==9.0.0"], tag=LINUX)
    result = lockgen("catalogue", "refresh", "--json").json
    assert result["added"] == {"the default index": {"torch": 1, "package": 1}}
    assert [finding["code"] for finding in result["findings"]] == ["skipped", "skipped"]
    catalogue = Session.open().catalogue
    torch = build("torch", "9.0.0", catalogue=catalogue).torch
    assert (torch.cuda, torch.catalogued) == (Version("14.1"), False)
    assert catalogue.torches.current_at(datetime(2031, 1, 1, tzinfo=timezone.utc)) == Version("9.0.0")
    assert build("vllm", "9.0", catalogue=catalogue).built_for.cuda == Version("14")


def test_every_page_of_releases_is_read(github):
    assert run(github).status == 0
    found = wheels()
    assert (found[NEW].artifact.sha256, found[NEW].built_for.torch) == ("a" * 64, Version("2.16"))
    assert found[NEW].artifact.origin.url.startswith(
        "https://github.com/Dao-AILab/flash-attention/releases/download/v2.9.0/"
    )
    assert not [name for name in load_catalogue([OUT]).wheels("flash-attn").names if "2.9.0" in name and name != NEW]
    # A new hash leaves what was known of the wheel.
    assert (found[UNHASHED].artifact.sha256, found[UNHASHED].built_for.torch.dev) == ("b" * 64, 20241001)
    assert found[LATE].glibc == Version("2.32")
    assert LATE not in wheels(datetime(2027, 1, 4, tzinfo=timezone.utc))


def test_the_token_goes_to_the_api_and_not_to_a_mirror(github, index):
    run(github, token="secret")
    assert tokens(github) == {None}
    github.requests.clear()
    run(github, direct=True, token="secret")
    assert tokens(github) == {"Bearer secret"} and tokens(index) == {None}
    assert not any("secret" in file.read_text() for file in OUT.rglob("*.toml"))


def test_a_next_page_on_another_host_is_not_followed(github, index):
    github.put(FLASH, b"[]", {"Link": f'<{index.root}/elsewhere>; rel="next"'})
    report = run(github, direct=True, token="secret")
    assert report.status == 3 and "another host" in render(report.problems[0]).message
    assert "/elsewhere" not in [path for _, path, _ in index.requests]


def test_a_rejected_token_is_named(github):
    github.authorization = "Bearer other"
    assert "rejected the token" in run(github, direct=True, token="secret").problems[0].cause.text


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (404, "answered 404"),
        (b"<html>", "not a list of releases"),
        (b'{"message": "moved"}', "not a list of releases"),
    ],
)
def test_a_source_that_fails_keeps_its_earlier_file_and_spares_the_others(github, fault, says):
    run(github)
    if isinstance(fault, bytes):
        github.put("/repositories/1/releases?page=2", fault)
    else:
        github.fail("page=2", fault)
    report = run(github)
    assert report.status == 3 and says in render(report.problems[0]).message
    assert LATE in wheels() and "mamba-ssm's releases" in report.data["added"]


@pytest.mark.parametrize(
    ("status", "headers", "says"),
    [
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "3600"}, "used up until 01:00 UTC"),
        (429, {"Retry-After": "600"}, "used up for 600 seconds"),
    ],
)
def test_a_spent_rate_limit_says_when_it_ends_and_how_to_raise_it(index, status, headers, says):
    class Limited(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    index.add("torch", "2.5.1", tag=LINUX)
    with HTTPServer(("127.0.0.1", 0), Limited) as limited:
        threading.Thread(target=limited.serve_forever, args=(0.01,), daemon=True).start()
        report = run(SimpleNamespace(root=f"http://127.0.0.1:{limited.server_port}"))
        limited.shutdown()
    assert (
        report.status == 3
        and says in render(report.problems[0]).message
        and "GITHUB_TOKEN" in render(report.problems[0]).fix
    )


def test_the_pytorch_index(index, server):
    index.add("torch", "2.5.1", tag=LINUX)
    html = {"Content-Type": "text/html"}
    server.put("/whl/", b'<a href="cu140/">cu140</a> <a href="numpy/">numpy</a>', html)
    for variant, version in (("cu140", "2.16.0"), ("cu134", "2.16.0")):
        names = [f"torch-{version}%2B{variant}-cp311-cp311-{tag}.whl" for tag in ("manylinux_2_34_x86_64", "win_amd64")]
        links = [f'<a href="/whl/{variant}/{name}#sha256={"c" * 64}">{name.replace("%2B", "+")}</a>' for name in names]
        server.put(f"/whl/{variant}/torch/", "".join(links).encode(), html)
    server.fail("/cu118/", 403)
    report = refresh(Session.open(mirrors=[f"https://download.pytorch.org={server.root}"]), OUT)
    assert report.data["added"]["the PyTorch index"] == {"variant": 2, "wheel": 2}
    catalogue = load_catalogue([OUT])
    assert catalogue.torches.other_variants(Version("2.16.0")) == ["cu134", "cu140"]
    assert catalogue.wheels("torch").fitting(target(), "2.16.0+cu140")[0].artifact.sha256 == "c" * 64
    known, new = (build("torch", f"2.16.0+{variant}", catalogue=catalogue) for variant in ("cu134", "cu140"))
    assert (known.torch.catalogued, new.torch.catalogued, new.glibc) == (True, False, Version("2.34"))


def test_a_file_of_the_users_is_never_replaced(index):
    (OUT / "wheels").mkdir(parents=True)
    (OUT / "wheels/flash-attn.toml").write_text("# mine\n")
    with pytest.raises(BadInput):
        refresh(Session.open(), OUT)
    assert [file.read_text() for file in OUT.rglob("*.toml")] == ["# mine\n"]
