"""Pages of links on a loopback server, and the wheels that they list."""

import base64
import hashlib
from urllib.parse import quote

from tests.support.elves import ALWAYS, SINCE_26, extension, torch_files
from tests.support.wheels import LINUX, make_wheel

TARGET = ("--python", "3.11", "--glibc", "2.35", "--gpu", "H100", "--driver", "580", "--no-import-check", "--json")


def add_torches(index, *versions):
    """Their real rows in the catalogue hold for them. A symbol is new in 2.6, as it really is."""
    for version in versions:
        newer = [SINCE_26] if tuple(map(int, version.split("."))) >= (2, 6) else []
        index.add("torch", version, tag=LINUX, files=torch_files(version, ALWAYS, *newer))


def built(name, version, *symbols, requires=("torch",), says="", **options):
    """A wheel whose binary links torch, and is loaded on import."""
    module = name.replace("-", "_")
    code = f"import ctypes, torch\nctypes.CDLL(__path__[0] + '/_C.so', 2)\nSAYS = {says or version!r}\n"
    files = {f"{module}/__init__.py": code, f"{module}/_C.so": extension(ALWAYS, *symbols)}
    return make_wheel(name, version, requires, files=files, **{"tag": LINUX, **options})


def put_page(server, page, wheels, *, folder="", hashes=False):
    """Lists `wheels`, each a (file name, content), under a folder that is relative to the page. Returns its URL."""
    links = [server.files[page][0].decode()] if page in server.files else []
    for filename, content in wheels:
        server.put(f"{page.rpartition('/')[0]}/{folder}{filename}", content)
        fragment = f"#sha256={hashlib.sha256(content).hexdigest()}" if hashes else ""
        links.append(f'<a href="{quote(folder + filename)}{fragment}">{filename}</a><br/>')
    server.put(page, "\n".join(links).encode(), {"Content-Type": "text/html"})
    return server.root + page


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def notes(result, code):
    return [finding for finding in result.json["findings"] if finding["code"] == code]
