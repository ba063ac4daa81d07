PYTHON ?= python3
DEMO_VENV ?= .venv-demo
# A version, which uv finds or downloads, or the path of an interpreter.
OLDEST_PYTHON ?= 3.10
NEWEST_PYTHON ?= 3.14
UV = .venv/bin/uv

# Two files at a time, on a thread each: more threads than cores would spin while they wait.
pytest = OMP_NUM_THREADS=1 $(1)/bin/python -m pytest --numprocesses 2 --dist loadfile

# It comes before an environment is made, since one keeps the Python that made it.
CHECK_PYTHON = @$(PYTHON) -c 'import sys; v = sys.version_info[:2]; (3, 10) <= v <= (3, 14) or sys.exit( \
	"Error: edgecrack needs Python 3.10 to 3.14, and $(PYTHON) is %d.%d. " % v + \
	"Name another: make $(or $(MAKECMDGOALS),demo) PYTHON=python3.14")'

# A Jetson's OpenCV is the system's.
ON_JETSON = $(findstring tegra,$(shell $(PYTHON) -c 'import platform; print(platform.release())'))

.PHONY: demo test test-all test-ends test-oldest test-newest lint

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/edgecrack demo

test: lint
	$(call pytest,.venv) -m "not slow"

test-all: lint
	$(call pytest,.venv)

# Both demos and the tests that need no torch, at each end of what pyproject.toml allows.
test-ends: test-oldest test-newest

test-oldest: END_PYTHON = $(OLDEST_PYTHON)
test-oldest: RESOLUTION = lowest-direct
test-newest: END_PYTHON = $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-oldest test-newest: test-%: .venv/installed
	$(UV) venv --quiet --clear --python $(END_PYTHON) .venv-$*
	$(UV) pip install --quiet --python .venv-$* --resolution $(RESOLUTION) --editable ".[cluster,export,map,survey]"
	$(UV) pip freeze --python .venv-$* --exclude-editable > .venv-$*/versions.txt
	@xargs < .venv-$*/versions.txt
	.venv-$*/bin/edgecrack demo --out .venv-$*/demo
	.venv-$*/bin/edgecrack demo --survey --out .venv-$*/survey
	$(UV) pip install --quiet --python .venv-$* --constraints .venv-$*/versions.txt --editable ".[test]"
	EDGECRACK_TEST_END=$* $(call pytest,.venv-$*) -p tests.without_torch -m "not slow" -rfE

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

$(DEMO_VENV)/installed: pyproject.toml
	$(CHECK_PYTHON)
	$(PYTHON) -m venv $(if $(ON_JETSON),--system-site-packages) $(DEMO_VENV)
	$(DEMO_VENV)/bin/python -m pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[train,rtx,dev]"
	touch $@
