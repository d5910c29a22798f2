"""A small lock and manifest of each tool, with every kind of entry. {alpha} and the like stand for URLs and hashes."""

COMMIT = "c" * 40
PROJECT = """\
[project]
name = "app"
version = "1"
requires-python = ">=3.10"
dependencies = ["alpha[more]>=1"]
optional-dependencies.gpu = ["beta"]
"""
UV = {
    "pyproject.toml": PROJECT
    + """
[dependency-groups]
dev = ["beta", { include-group = "docs" }]
docs = []
[tool.uv]
package = false
default-groups = ["dev"]
constraint-dependencies = ["beta<2"]
override-dependencies = ["gamma"]
exclude-dependencies = ["delta"]
exclude-newer = "2030-01-01"
no-build-isolation-package = ["alpha"]
extra-build-dependencies.alpha = [{ requirement = "torch", match-runtime = true }]
extra-build-variables.alpha = { MAX_JOBS = "1" }
workspace = { members = ["libs/*"], exclude = ["libs/old"] }
sources.beta = [{ index = "ours", marker = "os_name == 'posix'" }]
index = [{ name = "ours", url = "{index}", explicit = true }]
""",
    "uv.lock": """\
version = 1
requires-python = ">=3.10"
supported-markers = ["os_name == 'posix'"]
conflicts = [[{ package = "app", extra = "gpu" }, { package = "app", group = "docs" }]]
[manifest]
members = ["app"]
constraints = [{ name = "beta", specifier = "<2" }]
overrides = [{ name = "gamma" }]
excludes = ["delta"]
[[package]]
name = "app"
version = "1"
source = { virtual = "." }
dependencies = [{ name = "alpha", extra = ["more"] }, { name = "cloned" }, { name = "near" }]
dev-dependencies.dev = [{ name = "beta", version = "1.0", marker = "os_name == 'posix'" }]
metadata.requires-dist = [{ name = "alpha", extras = ["more"], specifier = ">=1", index = "{index}" }]
metadata.provides-extras = ["gpu"]
[[package]]
name = "alpha"
version = "1.0"
source = { registry = "{index}" }
optional-dependencies.more = [{ name = "beta" }]
wheels = [{ url = "{alpha}", hash = "sha256:{alpha-hash}", size = 9 }]
[[package]]
name = "beta"
version = "1.0"
source = { url = "{beta}" }
wheels = [{ url = "{beta}", filename = "beta-1.0-py3-none-any.whl" }]
[[package]]
name = "cloned"
version = "1"
source = { git = "file:///absent?rev=main#{commit}" }
[[package]]
name = "near"
source = { editable = "near" }
""",
}
POETRY = {
    "pyproject.toml": """\
[tool.poetry]
name = "app"
package-mode = false
source = [{ name = "ours", url = "{index}", priority = "explicit" }]
dependencies.python = "^3.10"
dependencies.alpha = { version = "^1", extras = ["more"], source = "ours" }
dependencies.beta = [{ version = "*", optional = true, python = ">=3.10" }]
extras.gpu = ["beta"]
group.docs = { optional = true, dependencies = { beta = "1.0" } }
""",
    "poetry.lock": """\
extras.gpu = ["beta"]
metadata.python-versions = "^3.10"
[[package]]
name = "alpha"
version = "1.0"
groups = ["main"]
markers = { main = "os_name == 'posix'" }
files = [{ file = "alpha-1.0-py3-none-any.whl", hash = "sha256:{alpha-hash}" }]
dependencies.beta = { version = "*", optional = true, markers = "extra == 'more'" }
extras.more = ["beta (>=1)"]
source = { type = "legacy", url = "{index}" }
[[package]]
name = "beta"
version = "1.0"
groups = ["main", "docs"]
source = { type = "url", url = "{beta}" }
[[package]]
name = "cloned"
version = "1"
groups = ["main"]
source = { type = "git", url = "file:///absent", resolved_reference = "{commit}", subdirectory = "src" }
[[package]]
name = "near"
version = "1"
groups = ["main"]
source = { type = "directory", url = "near" }
""",
}
PDM = {
    "pyproject.toml": PROJECT
    + """
[tool.pdm]
distribution = false
dev-dependencies.dev = ["beta"]
resolution = { overrides = { beta = "1.0" }, excludes = ["delta"] }
source = [{ name = "ours", url = "{index}" }]
""",
    "pdm.lock": """\
metadata = { groups = ["default", "dev"], targets = [{ requires_python = ">=3.10" }] }
[[package]]
name = "alpha"
version = "1.0"
groups = ["default"]
marker = "os_name == 'posix'"
files = [{ file = "alpha-1.0-py3-none-any.whl", hash = "sha256:{alpha-hash}" }]
[[package]]
name = "alpha"
version = "1.0"
extras = ["more"]
groups = ["default"]
dependencies = ["beta>=1"]
[[package]]
name = "beta"
version = "1.0"
groups = ["default", "dev"]
url = "{beta}"
[[package]]
name = "cloned"
version = "1"
groups = ["default"]
git = "file:///absent"
revision = "{commit}"
subdirectory = "src"
""",
}
PYLOCK = {
    "pylock.toml": """\
lock-version = "1.0"
created-by = "hand"
requires-python = ">=3.10"
environments = ["os_name == 'posix'"]
extras = ["gpu"]
default-groups = ["dev"]
[[packages]]
name = "alpha"
version = "1.0"
marker = "'dev' in dependency_groups"
index = "{index}"
dependencies = [{ name = "beta" }]
sdist = { name = "alpha-1.0.tar.gz", url = "{alpha}", hashes = { sha256 = "{alpha-hash}" } }
wheels = [{ url = "{alpha}", size = 9, hashes = { sha256 = "{alpha-hash}" } }]
[[packages]]
name = "beta"
archive = { url = "{beta}", hashes = { sha256 = "{beta-hash}" } }
[[packages]]
name = "cloned"
vcs = { type = "git", url = "file:///absent", commit-id = "{commit}", subdirectory = "src" }
[[packages]]
name = "near"
directory = { path = "near", editable = true }
"""
}
PIXI = {
    "pixi.toml": """\
workspace = { channels = ["conda-forge"], platforms = ["linux-64"] }
dependencies.python = { version = "3.11.*", build = "h0_0" }
pypi-dependencies = { alpha = { version = ">=1", extras = ["more"] }, beta = { url = "{beta}" } }
pypi-options = { no-build-isolation = ["alpha"], extra-index-urls = ["{index}"], dependency-overrides.gamma = "*" }
feature.gpu.target.linux-64.pypi-dependencies.beta = "*"
environments.default = { features = ["gpu"] }
""",
    "pixi.lock": """\
version: 6
environments:
  default:
    channels: []
    packages:
      linux-64:
      - conda: {channel}/python-3.11.9-h0_0.conda
      - conda: {channel}/pytorch-2.5.1-cpu_py311_0.conda
      - pypi: {alpha}
      - pypi: {beta}
packages:
- conda: {channel}/python-3.11.9-h0_0.conda
- conda: {channel}/pytorch-2.5.1-cpu_py311_0.conda
  depends: [python >=3.11]
- pypi: {alpha}
  name: alpha
  version: '1.0'
  sha256: {alpha-hash}
  requires_dist: [beta ; extra == 'more']
- pypi: {beta}
  name: beta
  version: '1.0'
""",
}
CONDA_LOCK = {
    "conda-lock.yml": """\
version: 1
metadata:
  platforms: [linux-64]
package:
- name: python
  version: 3.11.9
  manager: conda
  platform: linux-64
  url: {channel}/python-3.11.9-h0_0.conda
- name: pytorch
  version: 2.5.1
  manager: conda
  platform: linux-64
  dependencies: {python: '>=3.11'}
  url: {channel}/pytorch-2.5.1-cpu_py311_0.conda
  category: main
- name: beta
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {pytorch: '*'}
  url: {beta}
  hash: {sha256: {beta-hash}}
  category: dev
"""
}
SAMPLES = {"uv": UV, "poetry": POETRY, "pdm": PDM, "pylock": PYLOCK, "pixi": PIXI, "conda-lock": CONDA_LOCK}
"""The lock comes last."""


def sample_files(tool, index):
    """Publishes the packages that they name."""
    values = {"index": index.url, "channel": f"{index.root}/channel/linux-64", "commit": COMMIT}
    for name in ("alpha", "beta"):
        index.add(name, "1.0", ["beta ; extra == 'more'"] * (name == "alpha"))
        (file,) = index.projects[name].values()
        values |= {name: file["url"], f"{name}-hash": file["hashes"]["sha256"]}
    files = dict(SAMPLES[tool])
    for key, value in values.items():
        files = {name: text.replace(f"{{{key}}}", value) for name, text in files.items()}
    return files
