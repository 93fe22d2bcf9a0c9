PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lower-bounds
LLAMA := build/llama
COLAB := build/colab
VIDEO := build/video
RAY := build/ray
PRINT_PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))
# Lets the environment that a rule is making use the packages of .venv, after its own.
SHARE_PACKAGES = $(BIN)/python -c '$(PRINT_PACKAGES)' > "$$($(@D)/bin/python -c '$(PRINT_PACKAGES)')/development.pth"
QUICK := tests/engine/test_used_folder.py tests/experiments/test_caveats.py tests/data/test_schema.py \
	tests/widgets/test_review.py tests/runs/test_store.py

.PHONY: demo lab quick test test-colab test-video test-ray test-llama lint docs check-install check-lower-bounds benchmarks

demo: .venv/installed
	$(BIN)/vqakit demo

lab: .venv/installed
	$(BIN)/vqakit lab

# One thread for each worker, or torch's threads would fight over the cores.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --nbval --nbval-current-env -n auto --maxprocesses 4 --dist loadscope

# The five laws and the stored formats: what most changes can break. It needs no browser and no download.
quick: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile $(QUICK)

# The widgets with Colab's kernel and widget libraries. Notebook 7 cannot be installed beside those.
test-colab: $(COLAB)/installed
	OMP_NUM_THREADS=1 $(COLAB)/bin/python -m pytest -p no:nbval tests/browser -m "not notebook_7"

# The large packages come from .venv. Installing vqakit fails if it would replace one of Colab's.
$(COLAB)/installed: constraints-colab.txt .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(COLAB)
	$(BIN)/uv pip install --quiet --python $(COLAB) -r constraints-colab.txt $$(grep ^jupyterlab== constraints.txt)
	$(SHARE_PACKAGES)
	$(COLAB)/bin/python -m pip install --quiet -c constraints-colab.txt -e .
	@touch $@

# The video processors of transformers need torchvision, and so the torch that goes with it.
test-video: $(VIDEO)/installed
	OMP_NUM_THREADS=1 $(VIDEO)/bin/python -m pytest tests/models/hub/test_video.py -m "not hub"

$(VIDEO)/installed: .venv/installed-dev
	$(BIN)/python -m venv --clear $(VIDEO)
	$(VIDEO)/bin/python -m pip install --quiet --no-compile torch==2.14.1 torchvision==0.29.1
	$(SHARE_PACKAGES)
	@touch $@

test-ray: $(RAY)/installed
	OMP_NUM_THREADS=1 $(RAY)/bin/python -m pytest -m ray tests/jobs

$(RAY)/installed: .venv/installed-dev
	$(BIN)/python -m venv --clear $(RAY)
	$(SHARE_PACKAGES)
	$(RAY)/bin/python -m pip install --quiet --no-compile ray
	$(RAY)/bin/python -m pip install --quiet --no-deps -e .
	@touch $@

# Needs micromamba. llama.cpp comes last on the PATH, so that its folder hides nothing.
test-llama: .venv/installed-dev $(LLAMA)/bin/llama-server
	PATH="$$PATH:$(CURDIR)/$(LLAMA)/bin" VQAKIT_TEST_LLAMA=1 $(BIN)/python -m pytest -m llama tests/served

$(LLAMA)/bin/llama-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(LLAMA) --channel conda-forge 'llama.cpp=9222=cpu*'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m mkdocs build --quiet --strict

check-install: .venv/installed-dev
	$(BIN)/python -m scripts.check_install wheel

# Installs the oldest version that pyproject.toml allows of each dependency, and runs the tests that need no browser.
# The datasets library is left out, and its tests with it, since it would bring a newer pyarrow.
check-lower-bounds: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -e ".[hub,pdf,served,video,vision]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) hypothesis nbval playwright pytest pytest-xdist
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest tests --ignore tests/browser -m "not hub" -n auto --maxprocesses 4

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "vqakit needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev,hub,pdf,served,video]"
	@# Tests load single files of lmms-eval as oracles, and need none of its many dependencies.
	$(BIN)/python -m pip install --quiet -c constraints.txt --no-deps lmms-eval
	@touch $@ .venv/installed
