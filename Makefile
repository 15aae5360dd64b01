BIN := .venv/bin
# How many test files run side by side, each in a lab of its own.
LABS := 3
# Fewer for `make test-all`, whose largest clusters take half of a 24 GiB host.
LONG_LABS := 2
EXAMPLE := docs/examples/cluster.yml
# What `make test-host` tries. See docs/testing.md.
DISTRIBUTIONS :=
PRESETS :=
# Before a command of the lab, this gives it Debian 13's libvirt.
NEWER_LIBVIRT := PROVISIONER_LAB_LIBVIRT=11.3

.PHONY: setup up test test-all test-newer-libvirt test-versions test-oldest test-newest test-host
.PHONY: bench lint lint-workflows installs newer-libvirt

setup:
	@scripts/setup

up: setup
	@if virsh --connect qemu:///system version >/dev/null 2>&1; then \
		$(BIN)/provisioner deploy $(EXAMPLE); \
	elif [ -S /run/libvirt/libvirt-sock ] || [ -S /run/libvirt/virtqemud-sock ]; then \
		echo "This host has libvirt, but you cannot connect to it." >&2; \
		$(BIN)/provisioner doctor; exit 1; \
	else \
		echo "This host runs no libvirt, so the cluster goes in the lab (docs/lab.md)." >&2; \
		tests/lab/run provisioner deploy $(EXAMPLE) && \
		echo "Reach it from inside the lab: tests/lab/run kubectl get nodes"; \
	fi

# Lines are counted in every process. Some run as other users, who must be able to write their counts.
test: installs
	@export COVERAGE_FILE="$$(mktemp -d)/lines" && folder="$${COVERAGE_FILE%/*}" && chmod 1777 "$$folder" && \
	trap 'rm -rf "$$folder"' EXIT && set -x && \
	tests/lab/run coverage run -m pytest --labs $(LABS) -m "not long" --durations 10 && \
	$(BIN)/coverage combine --quiet && $(BIN)/coverage report

test-all: installs newer-libvirt
	tests/lab/run pytest --labs $(LONG_LABS)
	$(MAKE) test-newer-libvirt

test-newer-libvirt: newer-libvirt
	trap '$(NEWER_LIBVIRT) tests/lab/stop' EXIT && \
	$(NEWER_LIBVIRT) tests/lab/run pytest --labs $(LONG_LABS) tests/libvirt tests/e2e/test_firewalls.py

# A test cannot build it, because no archive can be reached from inside the lab.
newer-libvirt: setup
	$(NEWER_LIBVIRT) tests/lab/build

test-versions: setup
	$(MAKE) --jobs 2 --output-sync --keep-going test-oldest test-newest

test-oldest test-newest: test-%: setup
	$(BIN)/python scripts/test_versions.py $*

# The one target that tests on the host's own libvirt. It refuses to fall back on emulation unasked.
test-host: setup
	PROVISIONER_ACCEL="$${PROVISIONER_ACCEL:-kvm}" exec $(BIN)/pytest tests/host --on-host --capture=no --verbose \
		--distributions "$(DISTRIBUTIONS)" --presets "$(PRESETS)"

bench: setup
	tests/lab/run python -m tests.bench

lint: setup lint-workflows
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(CURDIR)/$(BIN):$$PATH" ansible-lint --offline playbooks </dev/null
	git grep -lE '^#!.*(/| )(ba)?sh$$' -- ':!*.py' ':!*.md' ':!*/golden/*' | xargs shellcheck

lint-workflows: setup
	test -x .venv/actionlint/bin/actionlint || scripts/from-conda-forge --no-deps .venv/actionlint actionlint
	.venv/actionlint/bin/actionlint

# The two ways in which users install, for test_neighbours.py and test_class.py. The second takes what is committed.
installs: setup
	rm -rf dist
	$(BIN)/python -m build --wheel --outdir dist .
	python3 -m venv dist/from-wheel
	dist/from-wheel/bin/pip install --quiet dist/*.whl pytest pytest-xdist
	python3 -m venv dist/from-git
	dist/from-git/bin/pip install --quiet "git+file://$(CURDIR)"
