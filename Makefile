PYTHON ?= python3
BIN := .venv/bin
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
CPU_TORCH = $(BIN)/pip install --quiet --no-deps $$(grep ^torch== requirements.txt)+cpu

.PHONY: demo test test-slow test-long test-inputs lint bench explanations rehearse student-path windows gpu

demo: .venv/installed
	$(BIN)/python tools/demo.py

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -n 3 --dist loadgroup -m "slow and not long"

test-long: .venv/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m long

# Draws the inputs that the slow tests build from. What is out of date in them only costs time.
test-inputs: .venv/installed
	DRAW_AGAIN=1 $(BIN)/pytest -n 2 --basetemp .drawn_cache -k are_named tests/course/test_verify.py
	cd .drawn_cache/course/reference && tar cJf $(CURDIR)/tests/course/drawn.tar.xz --owner=0 --group=0 */drawn

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.txt otter-grader==7.0.0 ipykernel==7.4.0
	PYTHONPATH=tools $(BIN)/python -m bench $(ARGS)

explanations: .venv/installed
	OMP_NUM_THREADS=1 PYTHONPATH=tools $(BIN)/python -m explanations $(ARGS)

rehearse: .venv/installed
	$(BIN)/python tools/rehearse.py $(ARGS)

student-path: .venv/installed
	$(BIN)/python tools/student_path.py $(ARGS)

windows: .venv/installed
	$(BIN)/python tools/wine.py $(ARGS)

gpu: .venv/installed
	$(BIN)/gradeprop parity
	$(BIN)/pytest tests/test_simulated_device.py

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
	@# Linux's default torch brings several GB of CUDA, which only a machine with a GPU can use.
	@if [ "$$(uname)" = Linux ] && ! command -v nvidia-smi > /dev/null; then \
	    $(CPU_TORCH) 2> /dev/null || $(CPU_TORCH) --index-url $(TORCH_INDEX) || true; \
	fi
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
