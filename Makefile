# Each target first installs what it lacks, and says so.
#
#   make build                          the library, build/dev/planish and the Python package
#   make demo [MODEL=file.onnx]         build, save, load and run a model
#   make test                           every test that needs no model download
#   make test-models [ARGS='-k vit']    real models against ONNX Runtime
#   make test-arm                       the NEON kernels, under QEMU
#   make bench [ARGS='--help']          Planish beside ONNX Runtime, OpenVINO and tract
#   make lint, make format

MODEL =
ARGS =
CMAKE_FLAGS ?=
PLANISH_CACHE ?= $(HOME)/.cache/planish

BUILD := build/dev
MODELS_ENV := $(PLANISH_CACHE)/venv
EACH_FILE := git ls-files -z --cached --others --exclude-standard --
CPP_SOURCES := '*.cpp' '*.c'
CPP_HEADERS := '*.hpp' '*.h'

export PYTHONPATH := $(CURDIR)/$(BUILD)/python
# The path reaches the script through the environment, so that no character in it needs quoting.
unexport MODEL
export DEMO_MODEL := $(value MODEL)

.PHONY: build configure demo test test-models test-arm bench lint format
.NOTPARALLEL:

build: configure
	cmake --build --preset dev

configure:
	@scripts/setup.sh build
	cmake --preset dev $(CMAKE_FLAGS)

demo: configure
	cmake --build --preset dev --target planish_cli
	@scripts/demo.sh "$$DEMO_MODEL"

test: build
	@scripts/setup.sh test
	ctest --preset dev
	ONNX_BACKEND_DATA=.venv/onnx-cases/onnx/backend/test/data .venv/bin/python -m pytest -rfEs tests --ignore=tests/models $(ARGS)

test-models: build
	@scripts/setup.sh models "$(MODELS_ENV)"
	"$(MODELS_ENV)/bin/python" -m pytest tests/models $(ARGS)

test-arm:
	@scripts/setup.sh arm
	cmake -S tests/arm -B build/arm -G Ninja
	cmake --build build/arm
	qemu-aarch64 build/arm/arm_tests --gtest_brief=1

bench: build
	@scripts/setup.sh models "$(MODELS_ENV)"
	cmake --build --preset dev --target agents_cost
	"$(MODELS_ENV)/bin/python" -m bench $(ARGS)

lint:
	@scripts/setup.sh build
	@scripts/setup.sh test
	@scripts/setup.sh lint
	$(EACH_FILE) $(CPP_SOURCES) $(CPP_HEADERS) | xargs -0 clang-format-19 --dry-run --Werror
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy $(wildcard python bench examples scripts/*.py)
	cmake --preset lint
	$(EACH_FILE) $(CPP_SOURCES) | xargs -0 -n 1 -P 2 clang-tidy-19 -p build/lint --quiet --warnings-as-errors='*'

format:
	@scripts/setup.sh lint
	$(EACH_FILE) $(CPP_SOURCES) $(CPP_HEADERS) | xargs -0 clang-format-19 -i
	.venv/bin/ruff check --select I --fix
	.venv/bin/ruff format
