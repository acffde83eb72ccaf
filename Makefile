BIN := .venv/bin
# The others, ray and train, are too large for every checkout. Their tests install them.
LIGHT_EXTRAS = $(shell $(BIN)/python -c "import tomllib; \
	extras = tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']; \
	print(*sorted(extras.keys() - {'ray', 'train'}))")

.PHONY: setup demo test test-full lint protos lock bench faults soak

setup:
	@scripts/setup.sh

demo: setup
	$(BIN)/capd eval examples/workbench/env.py --agent reference --seeds 0:3
	$(BIN)/capd eval examples/workbench/env.py --agent null --seeds 0:3

test: lint
	$(BIN)/pytest -q -n 4 --dist loadfile

# The suites that need a heavy install, or take long. `make test` does not run them.
test-full: setup
	@scripts/system-packages.sh scripts/packages/full.txt
	$(BIN)/pytest -q -m full -n 2 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports
	scripts/protos.sh --check

protos: setup
	scripts/protos.sh

lock:
	$(BIN)/uv pip compile --quiet pyproject.toml $(addprefix --extra ,$(LIGHT_EXTRAS)) --group dev --universal \
		--python-version 3.11 --no-annotate --custom-compile-command 'make lock' -o requirements.lock

bench: setup
	@scripts/system-packages.sh scripts/packages/bench.txt
	$(BIN)/python -m benchmarks $(ARGS)

faults: setup
	$(BIN)/python -m tests.reliability.faults $(ARGS)

soak: setup
	$(BIN)/python -m tests.reliability.soak $(ARGS)
