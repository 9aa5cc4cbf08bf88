# Installs the simulators, and Python if it is missing. Without one, the system's own are used.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
SIMULATORS = iverilog>=11 verilator>=5.036 ngspice>=41
PROGRAMS = iverilog vvp verilator ngspice

export PATH := $(CURDIR)/.venv/bin:$(PATH)
WITH_SIMULATORS = PATH="$(CURDIR)/.simulators/bin:$$PATH:$(CURDIR)/.simulators/conda/bin"

.PHONY: demo test lint benchmarks

demo: .venv/runtime
	.venv/bin/pdelta demo

test: .venv/dev .venv/sky130 .simulators/installed
	$(WITH_SIMULATORS) .venv/bin/pytest -n 2 --dist worksteal

lint: .venv/dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/runtime: pyproject.toml
	@PYTHON='$(PYTHON)' CONDA='$(CONDA)' scripts/create-venv --or-later
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

# cocotb has no build for a Python later than the one in .python-version.
.venv/dev: pyproject.toml .python-version
	@PYTHON='$(PYTHON)' CONDA='$(CONDA)' scripts/create-venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch .venv/runtime $@

# Only the transistor models are required, not the layout tools that their package depends on.
.venv/sky130: Makefile | .venv/dev
	.venv/bin/python -m pip install --quiet --no-deps --no-compile 'sky130>=1.0,<2'
	touch $@

# The stamp holds the list that was installed.
ifneq ($(shell cat .simulators/installed 2>/dev/null),$(SIMULATORS))
.PHONY: .simulators/installed
endif

# Only the simulators go first on the PATH, so that conda does not hide the system's other tools.
.simulators/installed:
ifneq ($(CONDA),)
	$(CONDA) $(if $(wildcard .simulators/conda/conda-meta),install,create) --yes --quiet \
		--prefix $(CURDIR)/.simulators/conda --override-channels --channel conda-forge \
		$(SIMULATORS:%='%')
	mkdir -p .simulators/bin
	ln -sf $(addprefix $(CURDIR)/.simulators/conda/bin/,$(PROGRAMS)) .simulators/bin
	echo '$(SIMULATORS)' > $@
else
	@for program in $(PROGRAMS); do command -v $$program >/dev/null || { \
		echo "$$program is missing: install micromamba or conda, or $(SIMULATORS)" >&2; exit 1; }; done
endif

# Rewrites docs/benchmarks.md. Cold, it routes some thirty designs, in about an hour.
benchmarks: .venv/dev .simulators/installed
	status=0; for script in headlines.py layers.py widths.py raw_to_bitstream.py boards.py \
		replay_builds.py estimates.py 'estimates.py --layers' simulation_speed.py; do \
		$(WITH_SIMULATORS) .venv/bin/python benchmarks/$$script || status=1; \
	done; exit $$status
