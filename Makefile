# DOCS_SOURCE=DIR, on any target, takes the official pages from a local copy instead of downloading them.
export DOCS_SOURCE
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/venv/bin:$(PATH):/usr/sbin
PYTHON := .tools/venv/bin/python
COMMIT = BUILD_COMMIT=$(shell git rev-parse --short HEAD 2>/dev/null || echo unknown)
DEBUG_BUILD = cargo build --workspace --all-targets --locked

.PHONY: build dist test-one docs docs-if-reachable debug demo test test-slow test-prometheus2 generate lint lambda package check-deploy deploy-aws deploy-cloud-run
.PHONY: lab test-lab chart-library chart test-page edge edge-conformance lint-edge test-edge run-edge deploy-edge conformance bench fuzz

build: docs-if-reachable
	$(COMMIT) cargo build --release --locked

# The program as it is packaged: smaller and faster than make build's, and slower to build.
dist: docs
	$(COMMIT) scripts/build-dist.sh

docs: chart-library
	scripts/fetch-docs.sh

docs-if-reachable:
	@scripts/fetch-chart.sh || echo "Going on without the chart's page, which needs npm."
	@scripts/fetch-docs.sh || { [ -z "$$DOCS_SOURCE" ] && echo "Going on with the pages that are here; make docs fetches the rest."; }

# What cannot go on without the chart's page.
chart-library:
	scripts/install.sh npm
	scripts/fetch-chart.sh

debug: docs-if-reachable
	$(DEBUG_BUILD)

# BINARY=FILE, here and for package, takes a program that is already built.
demo: $(if $(BINARY),,docs-if-reachable)
	@scripts/install.sh prometheus & $(if $(BINARY),,CARGO_INCREMENTAL=0 cargo build --locked &&) wait $$!
	python3 -m demo $(or $(BINARY),target/debug/prometheus-mcp)

# FAULT=NAME puts in a fault. OPTIONS go to python -m lab.
lab: docs-if-reachable
	cargo build --locked
	scripts/install.sh prometheus alertmanager lab
	$(PYTHON) -m lab $(FAULT) $(OPTIONS)

test-lab: debug
	scripts/install.sh prometheus alertmanager python lab
	mypy lab
	test -z "$$(.tools/lab/usr/lib/go-1.19/bin/gofmt -l lab/services)" && scripts/lab-go.sh vet lab/services/payments.go
	.tools/lab-node/node_modules/.bin/oxlint --deny-warnings lab/services/catalog.js
	.tools/lab-node/node_modules/.bin/tsc -p lab/services
	$(PYTHON) -m pytest tests/lab

test: chart-library docs-if-reachable
	scripts/install.sh prometheus alertmanager node-exporter victoriametrics redis everything python & \
		$(DEBUG_BUILD) && wait $$!
	cargo test --workspace --locked
	$(PYTHON) -m pytest -n 3 -m 'not slow'

test-slow: debug
	scripts/install.sh prometheus alertmanager python
	$(PYTHON) -m pytest -n 2 -m slow

# After make test: builds only the programs, with the same features, and runs the tests that T names.
test-one:
	cargo build --workspace --bins --test layers --locked
	$(PYTHON) -m pytest $(T)

chart: chart-library debug
	scripts/install.sh prometheus alertmanager page
	python3 -m demo.page

test-page: chart-library debug
	scripts/install.sh prometheus alertmanager python page
	.tools/page/node_modules/.bin/oxlint --deny-warnings page/*.js demo/host.js
	.tools/page/node_modules/.bin/tsc -p page
	$(PYTHON) -m pytest tests/page

test-prometheus2: debug
	scripts/install.sh prometheus2 python
	PROMETHEUS_VERSION=2 $(PYTHON) -m pytest tests/tools

# Rewrites the reference pages and the schema snapshot.
generate: debug
	target/debug/prometheus-mcp reference tools >docs/tools.md
	target/debug/prometheus-mcp reference flags >docs/flags.md
	target/debug/prometheus-mcp reference checks >docs/checks.md
	target/debug/prometheus-mcp reference schemas >tests/golden/tools.json

lint:
	scripts/install.sh shellcheck python
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --no-default-features --locked -- -D warnings
	ruff check . && ruff format --check .
	mypy demo bench release
	shellcheck .ci/run scripts/*.sh

ARCH ?= arm64
PROFILE ?= dist
LAMBDA_TARGET = $(subst arm64,aarch64,$(ARCH))-unknown-linux-gnu
lambda: docs
	scripts/install.sh lambda
	rm -rf dist/lambda dist/prometheus-mcp-lambda.zip && scripts/licences.sh dist/lambda
	$(COMMIT) cargo lambda build --profile $(PROFILE) --locked -p prometheus-mcp-lambda --target $(LAMBDA_TARGET)
	cp target/lambda/prometheus-mcp-lambda/bootstrap dist/lambda
	cd dist/lambda && python3 -m zipfile -c ../prometheus-mcp-lambda.zip *

package: docs $(if $(BINARY),,dist)
	rm -rf dist/licences && scripts/licences.sh dist/licences
	python3 -m release.packages $(or $(BINARY),target/pgo/prometheus-mcp) dist/licences dist
	python3 -m release.index dist

# Checks everything in infra/ with its own tool, and runs each package, which need not be optimised for that.
check-deploy: debug
	$(MAKE) lambda PROFILE=unoptimised ARCH=$(shell uname -m | sed s/aarch64/arm64/)
	scripts/install.sh prometheus redis python checkers mcpb
	$(PYTHON) -m pytest -n 2 tests/infra

deploy-aws:
	scripts/deploy.sh aws --check
	$(MAKE) lambda
	ARCH=$(ARCH) scripts/deploy.sh aws

deploy-cloud-run:
	scripts/deploy.sh cloud-run

edge: docs-if-reachable
	scripts/install.sh edge
	scripts/build-edge.sh build

# The worker with the conformance suite's fixtures.
edge-conformance: docs-if-reachable
	scripts/install.sh edge
	scripts/build-edge.sh build-conformance --features conformance

lint-edge:
	scripts/install.sh edge
	scripts/build-edge.sh lint

test-edge: debug edge
	scripts/install.sh prometheus python
	$(PYTHON) -m pytest -n 2 tests/edge

PORT ?= 8787
run-edge: edge
	PROMETHEUS_MCP_PROMETHEUS_URL='$(PROMETHEUS_URL)' python3 -m demo.edge $(PORT)

deploy-edge:
	scripts/deploy.sh edge --check
	$(MAKE) docs edge
	scripts/deploy.sh edge

conformance: edge-conformance
	scripts/install.sh python conformance
	cargo build --workspace --locked --features conformance
	mkdir -p target/conformance && cp target/debug/prometheus-mcp target/debug/prometheus-mcp-lambda target/conformance
	BUILD_DIR=$(CURDIR)/target/conformance $(PYTHON) -m pytest -s tests/conformance

bench: dist
	scripts/install.sh prometheus python peers
	PYTHONPATH=tests $(PYTHON) -m bench $(ONLY)

SECONDS_EACH ?= 60
fuzz:
	scripts/fuzz.sh $(SECONDS_EACH)
