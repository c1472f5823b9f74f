# `make run` serves metrics and `make test` tests. docs/development.md has the other targets.
LISTEN ?= 127.0.0.1:19473
BIN := .venv/bin

.PHONY: run test lint generate lock hardware tools clean

run: .venv/runtime.installed
	@exec $(BIN)/gpuwhy serve --web.listen-address=$(LISTEN) $(ARGS)

test: .venv/dev.installed tools
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/dev.installed
	$(BIN)/gpuwhy generate
	$(BIN)/python -m gpuwhy.generate.reference docs

hardware: .venv/runtime.installed
	$(BIN)/python -m tests.hardware $(ARGS)

tools:
	@scripts/install-test-tools

LOCK := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate pyproject.toml
lock:
	$(LOCK) $(ARGS) --extra dashboards --group dev --output-file requirements/dev.txt
	$(LOCK) $(ARGS) --constraint requirements/dev.txt --output-file requirements/runtime.txt

.venv/%.installed: requirements/%.txt pyproject.toml
	@scripts/install-environment $<
	@touch $@

clean:
	rm -rf .venv .tools .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
