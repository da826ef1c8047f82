# The Python package. Included by the top Makefile.

PYTHON ?= python3
PY_DIR := bindings/python
PY_RUN := PYTHONPATH=$(CURDIR)/$(PY_DIR)/src $(PYTHON)
PY_PACK = $(PYTHON) $(PY_DIR)/backend/chubby_build.py --version '$(VERSION)' --output '$(WHEEL_DIR)'
WHEEL_DIR ?= dist
WINDOWS_LIBRARY ?= $(BUILD)/windows/chubby.dll
WINDOWS_COMMAND ?= $(BUILD)/windows/chubby.exe

.PHONY: test-python test-python-green test-python-installed lint-python wheel wheel-windows

test-python: all
	$(PY_RUN) -W error -m unittest discover -s $(PY_DIR)/tests

# GREEN_PYTHON is a Python that has gevent and eventlet.
GREEN_PYTHON ?= $(PYTHON)
test-python-green: all
	@$(GREEN_PYTHON) -W ignore -c 'import gevent, eventlet' || { echo "$@ needs gevent and eventlet; GREEN_PYTHON= names a Python that has them" >&2; exit 1; }
	PYTHONPATH=$(CURDIR)/$(PY_DIR)/src $(GREEN_PYTHON) -m unittest discover -s $(PY_DIR)/tests -p 'green_*.py'

# Installs what is committed, as pip does for a user.
test-python-installed: all
	@command -v pytest >/dev/null || { echo "$@ needs pytest on PATH" >&2; exit 1; }
	$(PY_RUN) -m unittest discover -s $(PY_DIR)/tests -p 'installed_*.py'

lint-python:
	@command -v ruff >/dev/null && command -v mypy >/dev/null || { echo "$@ needs ruff and mypy on PATH" >&2; exit 1; }
	ruff check .
	ruff format --check .
	cd $(PY_DIR) && mypy --strict src backend examples tests/signatures.py
	cd $(PY_DIR) && mypy --strict --platform win32 --cache-dir .mypy_cache/win32 src

wheel: all
	$(PY_PACK) --library $(BUILD)/lib/libchubby.so --command $(BUILD)/bin/chubby

wheel-windows: $(WINDOWS_LIBRARY) $(WINDOWS_COMMAND)
	$(PY_PACK) --library $(WINDOWS_LIBRARY) --command $(WINDOWS_COMMAND) --platform win_amd64
