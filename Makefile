# Every target sets up what it needs, in .venv. Only Python 3.10 or later is assumed.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# One more than the cores, since tests often wait for the network or a process.
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(os.cpu_count() + 1, 8))")
# Without bytecode, each start of lockgen costs a third more.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-real lint bench clean

setup: $(READY)

$(READY): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	UV_PYTHON_DOWNLOADS=never $(BIN)/uv pip install --quiet --python $(BIN)/python --editable . --group dev
	touch $@

demo: $(READY)
	@echo "== lockgen rejects a setup.sh that pip would run to the end, and break"
	$(BIN)/lockgen check docs/examples/setup.sh --as-of 2025-02-20 --python 3.11; test $$? -eq 1
	@echo "== It locks a torch that the extension links to, and creates the environment"
	mkdir -p .demo/spec && cp envs/demo/env.toml .demo/spec/
	$(BIN)/lockgen lock .demo/spec
	$(BIN)/lockgen create .demo/spec --prefix .demo/env
	$(BIN)/lockgen run .demo/spec --prefix .demo/env -- python -W ignore -c \
	  "import torch, torchtext; print('torchtext', torchtext.__version__, 'loads on torch', torch.__version__)"

test: $(READY)
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -q

test-real: $(READY)
	$(BIN)/pytest -m real

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m tests.bench $(BENCH)

clean:
	rm -rf .venv .demo dist
