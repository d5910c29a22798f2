#!/usr/bin/env bash
# Every step succeeds and `pip check` passes, but `import flash_attn` then fails. To see why, without running it:
#   lockgen check docs/examples/setup.sh --python 3.11 --as-of 2025-02-20
set -e
pip install accelerate ninja wheel
pip install flash-attn --no-build-isolation
pip install vllm==0.7.2
