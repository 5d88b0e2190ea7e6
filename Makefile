PYTHON ?= python3
# Put in front of every command that starts Ray, for example a network sandbox.
SANDBOX ?=
VENV := .venv/bin
READY := .venv/.installed
OLDEST_RAY := $(shell sed -n 's/.*"ray\[.*>=\([0-9.]*\),.*/\1/p' pyproject.toml)
BACKBONE := $(shell sed -n 's/.*architecture: *\([^ ]*\).*/\1/p' studies/recipes/finetune.yaml)

.PHONY: run test test-oldest-ray oldest-ray setup weights lint bench results docs

run: $(READY)
	$(SANDBOX) $(VENV)/python -m orchestrator run studies/lambda_sweep.yaml

test: $(READY)
	$(SANDBOX) $(VENV)/python -m pytest -q -n 2 --dist worksteal

test-oldest-ray: oldest-ray
	$(SANDBOX) env PYTHONPATH="$(CURDIR)/.venv/ray-$(OLDEST_RAY)" $(VENV)/python -m pytest -q -n 2 --dist worksteal -m ray

oldest-ray: $(READY)
	test -d .venv/ray-$(OLDEST_RAY) || $(VENV)/pip install --quiet --no-deps --target .venv/ray-$(OLDEST_RAY) ray==$(OLDEST_RAY)

setup: $(READY)

weights: $(READY)
	$(VENV)/python -c "from fairtrain.models.hub import download; print(download('$(BACKBONE)'))"

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

lint: $(READY)
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy
	$(VENV)/lint-imports --no-cache

bench: $(READY)
	$(VENV)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	for topic in training evaluation audit coverage data report store scheduler study estimate faults; do \
		$(SANDBOX) $(VENV)/python -m benchmarks.$$topic $(BENCH) || exit; \
	done

results: $(READY)
	$(SANDBOX) $(VENV)/python -m benchmarks.reference

docs: $(READY)
	$(VENV)/orchestrator schema --markdown > docs/reference.md
	$(VENV)/orchestrator schema > docs/study.schema.json
