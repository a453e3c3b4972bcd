PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint kafka bench pins

setup: .venv/.product

# The demo needs only the product, and pytest for the refactor's checks.
.venv/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt -e . pytest
	$(BIN)/python -m compileall -q detectors governor lab ledger queries streams tallystick
	touch $@

# Tests start many processes, and each starts half as fast without the libraries' bytecode.
.venv/.tests: .venv/.product
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt \
		-e '.[judges,lab,langgraph,openai-agents,pydantic-ai]' --group dev
	-$(BIN)/python -m compileall -qq -j0 -x '/tests/' .venv/lib
	touch $@

demo: .venv/.product
	rm -rf .demo
	$(BIN)/python examples/refactor/demo.py --ledger .demo
	$(BIN)/tallystick demo --ledger .demo

test: .venv/.tests
	if command -v mvn >/dev/null; then $(BIN)/python tools/kafka_broker.py fetch; fi
	if command -v npm >/dev/null; then $(BIN)/python tools/agent_hosts.py; fi
	if command -v npm >/dev/null; then $(BIN)/python tools/axe_core.py; fi
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/.product
	$(BIN)/python tools/kafka_broker.py fetch
	$(BIN)/python tools/kafka_broker.py start

.venv/peers/.ready: benchmarks/peers/requirements.txt .venv/.product
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --python .venv/peers/bin/python -r $<
	touch $@

bench: .venv/.tests .venv/peers/.ready
	$(BIN)/python -m benchmarks $(ARGS)

pins: .venv/.product
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt
