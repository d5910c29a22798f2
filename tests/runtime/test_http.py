"""Requests, against a loopback server that misbehaves."""

import base64
import hashlib
import ssl
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lockgen.model.errors import Unreachable
from lockgen.runtime.http import HashMismatch, Http

CONTENT = bytes(range(256)) * 4000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def url(index, monkeypatch):
    monkeypatch.setenv("LOCKGEN_TIMEOUT", "0.5")
    monkeypatch.setenv("LOCKGEN_RETRIES", "1")
    return index.put("/file.bin", CONTENT)


@pytest.mark.parametrize("fault", [429, 503, "cut", "corrupt", "stall"])
def test_a_passing_fault_is_retried_and_a_lasting_one_leaves_no_file(fault, url, index, session, tmp_path):
    index.fail("file.bin", fault, times=1)
    session.http.download(url, tmp_path / "whole", sha256=SHA256)
    assert (tmp_path / "whole").read_bytes() == CONTENT

    index.requests.clear()
    index.fail("file.bin", fault)
    with pytest.raises(HashMismatch if fault == "corrupt" else Unreachable):
        session.http.download(url, tmp_path / "broken", sha256=SHA256)
    assert len(index.requests) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["whole"]


def test_a_missing_file_is_asked_for_once(url, index, session):
    with pytest.raises(Unreachable, match="404"):
        session.http.get(f"{url}.absent")
    assert len(index.requests) == 1


def test_registries_only_sends_nothing_to_another_host(index, server, session):
    with pytest.raises(Unreachable, match="not a registry"):
        session.http.get(server.put("/file", b"x"))
    assert server.requests == []


def test_the_longest_mirror_wins_and_may_be_a_folder(index, server, session, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("from the folder")
    index.put("/mirror/b/file", b"from the server")
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={index.root}/mirror {server.root}/a/={tmp_path}")
    assert session.http.get(f"{server.root}/a/file").text == "from the folder"
    assert session.http.get(f"{server.root}/b/file").text == "from the server"
    assert server.requests == []


def test_a_ranged_file_fetches_only_what_is_read(index, session):
    with session.http.open_ranged(index.put("/large", CONTENT * 20), len(CONTENT) * 20) as file:
        file.seek(-3, 2)
        assert file.read() == CONTENT[-3:]
    assert all(int(headers["Range"][6:].split("-")[0]) > len(CONTENT) * 15 for *_, headers in index.requests)


@pytest.mark.parametrize("html_only", [False, True])
def test_an_index_login_is_used_and_never_shown_or_stored(html_only, index, lockgen, monkeypatch, cache_dir):
    index.add("leaf", "1.0")
    index.add("app", "1.0", ["leaf"])
    index.html_only = html_only
    index.authorization = "Basic " + base64.b64encode(b"me:s3cret").decode()
    assert "401" in lockgen("solve", "app", status=3).stderr

    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url.replace("://", "://me:s3cret@"))
    result = lockgen("solve", "app", "-v", "--json")
    assert result.versions == {"app": "1.0", "leaf": "1.0"}
    assert "s3cret" not in result.text
    assert [path for path in cache_dir.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()] == []


def test_https_needs_a_trusted_certificate_for_that_host(session, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def get(host):
            http = Http(replace(session.settings, retries=0), session.progress, lambda: "")
            http.trust(url := f"https://{host}:{server.server_port}/certificate.pem")
            return http.get(url).content

        with pytest.raises(Unreachable, match="not trusted"):
            get("127.0.0.1")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
        assert get("127.0.0.1") == certificate.read_bytes()
        with pytest.raises(Unreachable, match="not trusted"):
            get("localhost")
        server.shutdown()
