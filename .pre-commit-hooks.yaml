- id: lockgen-check
  name: lockgen check
  description: Reject lock files and install plans whose packages would not load together.
  entry: lockgen check --quiet --each
  language: python
  require_serial: true
  files: (^|/)([\w.-]*(setup|install)[\w.-]*\.sh|[\w.-]*Dockerfile[\w.-]*|requirements[\w.-]*\.txt|(uv|pixi|poetry|pdm)\.lock|[\w.-]*conda-lock\.ya?ml|pylock(\.[\w-]+)?\.toml|environment[\w.-]*\.ya?ml)$
