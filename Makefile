PYTHON ?= python$(shell cat .python-version)

.PHONY: demo test sweep check benchmarks

demo: .venv-demo/ready
	.venv-demo/bin/lpmdp certify six-state --p 80
	@echo
	.venv-demo/bin/lpmdp certify garnet:50,4,5 --features gaussian:8,constant
	@echo
	.venv-demo/bin/lpmdp search "error <= horizon * best_error" --p 80; test $$? = 1
	@echo
	.venv-demo/bin/lpmdp batch quick --out runs/quick

# The tests start hundreds of processes, and each would otherwise compile the source again.
test: .venv/ready
	PYTHONDONTWRITEBYTECODE= .venv/bin/pytest -n auto --dist worksteal

sweep: .venv/ready
	LPMDP_SWEEP=1000 .venv/bin/pytest -n auto tests/validation/certificates/test_sweep.py tests/solvers/programs/test_approximate.py

check: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmarks: .venv/ready
	.venv/bin/python -m benchmarks $(ONLY)

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable '.[proof]'
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@
