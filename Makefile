PYTHON ?= python3.15
BIN := .venv/bin
BENCHMARK := $(BIN)/python experiments/benchmarks
PUBLIC := embeddings encoders search matching ranking clicks classification language seq2seq responses bench \
	nn training metrics data figures
AREAS := word_vectors search search_quality search_encoder encoders matching ranking clicks classification language \
	seq2seq responses kernels commands

.PHONY: install demo docs test format benchmarks

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --editable ".[pdf,xlsx]" --group dev
	touch $@

demo: install
	$(BIN)/python experiments/demo.py

docs: install
	$(BIN)/pdoc --docformat google --no-show-source --output-directory build/reference $(addprefix jaxnets.,$(PUBLIC))

# Compiling makes many small allocations, which these settings of glibc's malloc speed up.
test: export GLIBC_TUNABLES = \
	glibc.malloc.tcache_count=4000:glibc.malloc.mxfast=0:glibc.malloc.top_pad=67108864:glibc.malloc.hugetlb=1
# Without cached bytecode, each worker and each subprocess would compile every module again.
test: export PYTHONDONTWRITEBYTECODE =
test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/ty check
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

benchmarks: install
	test -d "$(DATA)" || { echo "usage: make benchmarks DATA=DIRECTORY; see docs/benchmarks.md"; exit 2; }
	for area in $(AREAS); do $(BENCHMARK)/$$area.py "$(DATA)" || exit; done
	$(BENCHMARK)/summary.py
	$(BENCHMARK)/speed_chart.py

format: install
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
