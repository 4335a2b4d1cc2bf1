PYTHON ?= python3
BIN := .venv/bin
COMMENTS = $(wildcard $(DATA)/vihsd/*.csv)

.PHONY: demo test lint starter scores ablation vlsp bench gpu chaos steady need-data

demo: .venv/has-local
	$(BIN)/xbertd demo $(if $(FILE),"$(FILE)") $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

starter: need-data .venv/has-train
	rm -rf build/starter-1 build/starter-2
	for stage in starter-1 starter-2; do \
		$(BIN)/xbertd train --recipe training/recipes/$$stage.toml --data-dir "$(DATA)" \
			--work-dir build/teachers --output build/$$stage || exit; \
	done
	cp build/starter-2/* inference/starter/

scores ablation vlsp: need-data .venv/has-train
	$(BIN)/python -m benchmarks.$@ "$(DATA)" $(ARGS)

bench: need-data .venv/has-dev
	$(BIN)/python -m benchmarks.speed "$(DATA)" $(ARGS)

gpu: .venv/has-dev
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.engines --device cuda

chaos steady: need-data .venv/has-local
	$(BIN)/python -m benchmarks.$@ $(COMMENTS) $(ARGS)

need-data:
	$(if $(COMMENTS),,$(error Set DATA to the folder of data sets: see inference/starter/README.md))

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "xbertd needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
