- id: lockgen-check
  name: lockgen check
  description: Reject install plans that would leave a compiled extension on the wrong torch.
  entry: lockgen check --quiet --each
  language: python
  require_serial: true
  files: (^|/)([\w.-]*(setup|install)[\w.-]*\.sh|[\w.-]*Dockerfile[\w.-]*|requirements[\w.-]*\.txt|environment[\w.-]*\.ya?ml)$
