"""Requests, against a loopback server that misbehaves."""

import base64
import gzip
import hashlib
import ssl
import subprocess
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lockgen.model.errors import Unreachable
from lockgen.runtime.http import HashMismatch, Http
from lockgen.runtime.partial import arriving
from lockgen.session import Session

CONTENT = bytes(range(256)) * 4000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def url(index, monkeypatch):
    monkeypatch.setenv("LOCKGEN_TIMEOUT", "0.5")
    monkeypatch.setenv("LOCKGEN_RETRIES", "1")
    return index.put("/file.bin", CONTENT)


@pytest.mark.parametrize("fault", [503, "corrupt", "stall"])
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


def ranges_asked(server):
    return [headers.get("Range") for *_, headers in server.requests]


def test_a_cut_download_goes_on_for_as_long_as_it_advances(url, index, session, tmp_path):
    index.fail("file.bin", "cut", times=3)
    session.http.download(url, tmp_path / "whole", sha256=SHA256)
    assert ranges_asked(index) == [None, "bytes=512000-", "bytes=768000-", "bytes=896000-"]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"whole": CONTENT}


def test_a_later_run_goes_on_from_the_part(url, index, session, tmp_path):
    index.fail("file.bin", "cut", times=1)
    index.fail("file.bin", 503, times=2)
    with pytest.raises(Unreachable, match="503"):
        session.http.download(url, tmp_path / "whole", sha256=SHA256)
    assert not (tmp_path / "whole").exists()
    index.requests.clear()
    Session.open().http.download(url, tmp_path / "whole", sha256=SHA256)
    assert ranges_asked(index) == ["bytes=512000-"]
    assert (tmp_path / "whole").read_bytes() == CONTENT


@pytest.mark.parametrize("part", [b"another file's start", CONTENT + b"and more", CONTENT], ids=len)
def test_a_part_is_never_trusted_beyond_its_hash(part, url, session, tmp_path):
    (tmp_path / ".whole.part").write_bytes(part)
    session.http.download(url, tmp_path / "whole", sha256=SHA256)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"whole": CONTENT}


def test_a_part_that_another_process_fills_is_left_alone(url, session, tmp_path):
    with arriving(tmp_path / "whole", lasting=True) as theirs:
        theirs.append(CONTENT[:10])
        session.http.download(url, tmp_path / "whole", sha256=SHA256)
        assert theirs.path.read_bytes() == CONTENT[:10]
        assert (tmp_path / "whole").read_bytes() == CONTENT


@pytest.mark.parametrize(("headers", "second"), [({}, None), ({"ETag": '"1"'}, "bytes=512000-")])
def test_with_no_hash_only_a_validator_lets_it_resume(headers, second, url, index, session, tmp_path):
    index.put("/file.bin", CONTENT, headers)
    index.fail("file.bin", "cut", times=1)
    assert session.http.download(url, tmp_path / "whole") == SHA256
    assert ranges_asked(index) == [None, second]


def test_without_ranges_a_download_starts_again_and_a_lasting_cut_ends(url, index, session, tmp_path):
    index.lacks = {"ranges"}
    index.fail("file.bin", "cut", times=1)
    assert session.http.download(url, tmp_path / "whole", sha256=SHA256) == SHA256
    index.fail("file.bin", "cut")
    with pytest.raises(Unreachable, match="cut the download short"):
        session.http.download(url, tmp_path / "broken", sha256=SHA256)


def test_without_ranges_a_file_is_fetched_once_however_it_is_read(url, index, session, tmp_path):
    index.lacks = {"ranges"}
    assert session.http.read_range(url, 300, 302) == (300, CONTENT[300:303], len(CONTENT))
    index.requests.clear()
    with session.http.open_ranged(url) as file:
        assert file.read() == CONTENT
    assert session.http.download(url, tmp_path / "whole", sha256=SHA256) == SHA256
    assert index.requests == []


def test_a_file_is_kept_as_it_was_packed_and_a_web_page_is_no_file(index, session, tmp_path):
    packed = gzip.compress(CONTENT)
    session.http.download(index.put("/a.tar.gz", packed, {"Content-Encoding": "gzip"}), tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == packed
    with pytest.raises(Unreachable, match="sign-in page, in place of b"):
        session.http.download(index.put("/b.whl", b"\n<!DOCTYPE html>Sign in"), tmp_path / "b")


def test_a_rate_limit_is_waited_out_unless_it_is_long(url, index, session, monkeypatch):
    slept = []
    monkeypatch.setattr("lockgen.runtime.retries.time.sleep", slept.append)
    index.fail("file.bin", (429, b"", {"Retry-After": "7"}), times=3)
    index.fail("file.bin", (503, b"", {"Retry-After": formatdate(time.time() + 40, usegmt=True)}), times=1)
    assert session.http.get(url).content == CONTENT
    assert [pause > 7 for pause in slept] == [False, False, False, True]

    index.fail("file.bin", (429, b"", {"Retry-After": "3600"}))
    with pytest.raises(Unreachable, match="too many requests") as caught:
        session.http.get(url)
    assert caught.value.problems[0].fixes[0].text == "try again in 3600 seconds"


def test_a_slow_server_is_waited_for_as_long_as_the_fix_says(url, index, session, monkeypatch):
    monkeypatch.setenv("LOCKGEN_TIMEOUT", "0.1")
    index.fail("file.bin", "slow")
    with pytest.raises(Unreachable, match="did not answer in time") as caught:
        session.http.probe(url)
    monkeypatch.setenv(*caught.value.problems[0].fixes[0].text.split()[-1].split("="))
    Session.open().http.probe(url)


def test_the_pytorch_index_s_second_host_has_the_first_s_mirror_and_falls_back_on_it(index, server, monkeypatch):
    server.put("/first/whl/a.whl", b"from the first")
    first, second = "https://download.pytorch.org", "https://download-r2.pytorch.org"
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{first}={server.root}/first")
    assert Session.open().http.get(f"{second}/whl/a.whl").text == "from the first"

    monkeypatch.setenv("LOCKGEN_MIRROR", f"{second}={server.root}/second", prepend=" ")
    server.fail("/second/", 403)
    server.requests.clear()
    http = Session.open().http
    assert [http.get(f"{second}/whl/a.whl").text for _ in "12"] == ["from the first"] * 2
    assert [path.split("/")[1] for _, path, _ in server.requests] == ["second", "first", "first"]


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
            http = Http(replace(session.settings, retries=0), session.progress, lambda: "", lambda: tmp_path)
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
