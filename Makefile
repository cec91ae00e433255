PYTHON ?= python3
ENGINES ?= spark trino
STAND_INS ?= snowflake bigquery redshift
BIN := $(CURDIR)/.venv/bin
MERMAID := tests/support/mermaid
export PATH := $(BIN):$(PATH)
export DAGSTER_HOME := $(CURDIR)/.demo
export DBT_SEND_ANONYMOUS_USAGE_STATS := false
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs demo demo-diff ui test test-install test-airflow test-engines test-stand-ins lint constraints clean

# The default store, by name, since it is refused in CI.
demo ui: export DQ_STORE ?= sqlite:///$(CURDIR)/dbt_example/.dq/history.db

## Build the example shop, backfill it through Dagster and print the findings.
demo: .venv/example.installed
	@rm -rf .demo dbt_example/.dq dbt_example/target
	@mkdir .demo && printf 'telemetry:\n  enabled: false\n' > .demo/dagster.yaml
	@"$(BIN)/python" -m dbt_example.demo

## Build the example shop and a changed copy of it, and print the diff.
demo-diff: .venv/example.installed
	@"$(BIN)/python" examples/branch_diff.py .demo/diff

## Open Dagster on the demo's results.
ui: .venv/example.installed
	@test -f .demo/dagster.yaml || $(MAKE) demo
	"$(BIN)/dagster" dev -f definitions.py

test: .venv/dev.installed $(if $(shell command -v npm),$(MERMAID)/node_modules)
	"$(BIN)/pytest" -n auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

## Install a wheel outside the checkout, and use it on another's dbt project. INSTALL_FLAGS=--help lists the variants.
test-install: .venv/dev.installed
	"$(BIN)/python" tests/installed/check.py $(INSTALL_FLAGS)

## Run the operators and the example DAG under a real Airflow, which has an environment of its own.
test-airflow: .airflow/installed
	.airflow/bin/pytest tests/integrations/airflow $(PYTEST_FLAGS)

## Run the behaviour suite on a private Spark, and then on a private Trino. Needs Java 17 and micromamba.
test-engines: $(ENGINES:%=.engines/%.installed)
	@failed=0; for engine in $(ENGINES); do \
		.engines/bin/pytest --engine $$engine $(PYTEST_FLAGS) || failed=1; \
	done; exit $$failed

## Run the behaviour suite on local stand-ins for the cloud warehouses. Redshift's needs Postgres.
test-stand-ins: .stand-ins/installed
	@failed=0; .stand-ins/bin/pytest tests/stand_ins/test_databricks.py || failed=1; \
	for engine in $(STAND_INS); do \
		.stand-ins/bin/pytest --engine $$engine --ignore tests/engines --require-postgres \
			$(PYTEST_FLAGS) || failed=1; \
	done; exit $$failed

lint: .venv/dev.installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

## Write the reference page from the settings' models.
docs: .venv/dev.installed
	"$(BIN)/python" -m docs.reference

## Pin the newest versions that pyproject.toml allows.
constraints: .venv/bin/uv
	"$(BIN)/uv" pip compile --quiet --universal --python-version 3.10 --extra dev --upgrade \
		--no-header --no-annotate --no-emit-package dq-dagster pyproject.toml -o constraints.txt

clean:
	rm -rf $(MERMAID)/node_modules .venv .airflow .engines .stand-ins .demo benchmarks/.work dbt_example/.dq dbt_example/target dbt_example/logs dbt_example/dbt_packages dbt_example/shop.duckdb

# One test gives the pull-request comment's graph to Mermaid's own parser.
$(MERMAID)/node_modules: $(MERMAID)/package.json
	cd $(MERMAID) && npm install --silent --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

.venv/bin/uv:
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet uv

.airflow/installed: pyproject.toml constraints.txt | .venv/bin/uv
	"$(BIN)/uv" venv --quiet --allow-existing --python "$(BIN)/python" .airflow
	"$(BIN)/uv" pip install --quiet --python .airflow/bin/python -c constraints.txt -e ".[dev,airflow]"
	@touch $@

.engines/installed: pyproject.toml constraints.txt | .venv/bin/uv
	"$(BIN)/uv" venv --quiet --allow-existing --python "$(BIN)/python" .engines
	"$(BIN)/uv" pip install --quiet --compile-bytecode --python .engines/bin/python -c constraints.txt -e ".[dev,spark,trino]"
	@touch $@

.engines/spark.installed: .engines/installed
	"$(BIN)/uv" pip install --quiet --python .engines/bin/python "pyspark==4.3.*"
	@touch $@

# Named by its address, the package comes without conda-forge's Java 17, which not every platform has.
.engines/trino.installed: | .engines/installed
	micromamba create --quiet --yes --prefix "$(CURDIR)/.engines/trino" "$$( \
		micromamba search --json --override-channels --channel conda-forge trino-server=434 \
		| "$(BIN)/python" -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')"
	@touch $@

# These need older versions of sqlglot, SQLAlchemy and dbt's libraries than constraints.txt has, and Python 3.11.
.stand-ins/installed: pyproject.toml | .venv/bin/uv
	"$(BIN)/uv" venv --quiet --allow-existing --python "$(BIN)/python" .stand-ins
	"$(BIN)/uv" pip install --quiet --python .stand-ins/bin/python \
		-e ".[dev,snowflake,bigquery,databricks,redshift]" "fakesnow[server]==0.12.1" zetasql==0.1.5
	@touch $@

.venv/%.installed: pyproject.toml constraints.txt | .venv/bin/uv
	"$(BIN)/uv" pip install --quiet --compile-bytecode --python "$(BIN)/python" -c constraints.txt -e ".[$*]"
	@touch $@
