# Each target first installs what it lacks, and says so.
#
#   make build                          the library, build/dev/planish and the Python package
#   make demo [MODEL=file.onnx]         build, save, load and run a model
#   make wheel                          a wheel in dist/, with the provider for ONNX Runtime
#   make test                           every test that needs no model download
#   make test-models [ARGS='-k vit']    real models against ONNX Runtime
#   make test-cuda                      the CUDA module, with NVIDIA's libraries but without a GPU
#   make test-cuda-emulated [ASAN=1]    the same module's kernels and whole models, on an emulated GPU
#   make gpu-bundle                     an archive that tests and times it on a machine that has one
#   make test-rust                      the Rust crate's tests, its documentation and clippy
#   make test-windows [QUICK=1]         the Windows build under Wine, and its zip in dist/
#   make test-arm [QUICK=1]             the Arm build under QEMU
#   make test-avx512 [ARGS=TEST.NAME]   the AVX-512, VNNI and bf16 kernels, under Bochs
#   make test-install                   CMake's install, the .deb and pip, each tried outside the checkout
#   make test-ray                       the Ray Data example, on a local cluster that loses a worker
#   make test-serving                   planish serve with the clients of Triton and KServe, and ten minutes of overload
#   make test-scale                     a million runs, and graphs of 100,000 nodes
#   make test-sanitize                  the tests under ASan and UBSan, and those with threads under TSan
#   make fuzz [ARGS='60 onnx']          libFuzzer under ASan and UBSan; by default, 900 seconds for each target
#   make bench [ARGS='--help']          Planish beside ONNX Runtime, OpenVINO and tract
#   make bench-ports                    Rust beside C++, and Windows under Wine beside Linux
#   make lint, make format

MODEL =
ARGS =
ASAN =
QUICK =
CMAKE_FLAGS ?=
PLANISH_CACHE ?= $(HOME)/.cache/planish

BUILD := build/dev
MODELS_ENV := $(PLANISH_CACHE)/venv
BOCHS_ROOT := $(PLANISH_CACHE)/bochs
SERVING_ENV := $(PLANISH_CACHE)/serving
RAY_ENV := $(PLANISH_CACHE)/ray
ONNX_CASES := .venv/onnx-cases/onnx/backend/test/data
OTHER_SUITES := cross emulated models install ray scale serving
EACH_FILE := git ls-files -z --cached --others --exclude-standard --
CARGO := cd rust && PLANISH_LIB_DIR=$(CURDIR)/$(BUILD) LD_LIBRARY_PATH=$(CURDIR)/$(BUILD) \
  CARGO_TARGET_DIR=$(CURDIR)/build/rust PLANISH_RUST_MODELS=$(CURDIR)/build/rust/models \
  RUSTDOCFLAGS='--deny warnings' cargo
CPP_SOURCES := '*.cpp' '*.c'
# These are in no target of the project.
BUILT_APART := bench/machine_limits.cpp tests/install/consumer/main.cpp
CPP_HEADERS := '*.hpp' '*.h' '*.cu'

export PYTHONPATH := $(CURDIR)/$(BUILD)/python
# Lets the copies of the sources that test-install makes under build/ reuse what ccache has.
export CCACHE_BASEDIR ?= $(or $(shell ccache --get-config base_dir 2>/dev/null),$(CURDIR))
# The path reaches the script through the environment, so that no character in it needs quoting.
unexport MODEL
export DEMO_MODEL := $(value MODEL)

.PHONY: build configure demo test test-models test-cuda gpu-bundle test-arm test-install test-ray test-scale
.PHONY: test-rust test-windows bench-ports
.PHONY: wheel test-serving test-cuda-emulated test-avx512 test-sanitize fuzz bench bench-kernels lint format
.NOTPARALLEL:

build: configure
	cmake --build --preset dev

configure:
	@scripts/setup.sh build
	cmake --preset dev $(CMAKE_FLAGS)

demo: configure
	cmake --build --preset dev --target planish_cli
	@scripts/demo.sh "$$DEMO_MODEL"

# auditwheel checks which systems can load it, and tags it for those. NVIDIA's libraries are the extra "cuda".
wheel:
	@scripts/setup.sh build
	@scripts/setup.sh wheel
	rm -rf build/wheel
	.venv/bin/pip wheel . --no-deps --wheel-dir build/wheel --config-settings cmake.define.PLANISH_REQUIRE_ORT=ON $(ARGS)
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair build/wheel/*.whl --wheel-dir dist --exclude 'libcu*' --exclude 'libnv*'

test: build
	@scripts/setup.sh test
	ctest --preset dev
	ONNX_BACKEND_DATA=$(ONNX_CASES) .venv/bin/python -m pytest -rfEs tests $(OTHER_SUITES:%=--ignore=tests/%) $(ARGS)

test-models: build
	@scripts/setup.sh models "$(MODELS_ENV)"
	"$(MODELS_ENV)/bin/python" -m pytest tests/models $(ARGS)

test-cuda: build
	@scripts/setup.sh test
	cmake --build --preset dev --target planish_cuda planish_cuda_tests
	ctest --preset dev --build-config cuda --tests-regex libraries
	PLANISH_TEST_CUDA_MODULE=1 .venv/bin/python -m pytest tests/backends/cuda

test-cuda-emulated: $(if $(ASAN),configure,build)
	@scripts/setup.sh test
ifdef ASAN
	@scripts/setup.sh sanitize
	cmake --preset asan
	cmake --build build/asan --target planish_emulated_tests
	ONNX_BACKEND_DATA=$(CURDIR)/$(ONNX_CASES) UBSAN_OPTIONS=halt_on_error=1 \
	  ctest --test-dir build/asan --output-on-failure --build-config cuda --tests-regex emulated
else
	cmake --build --preset dev --target planish_emulated_tests
	ONNX_BACKEND_DATA=$(CURDIR)/$(ONNX_CASES) ctest --preset dev --build-config cuda --tests-regex emulated
	.venv/bin/python -m pytest tests/emulated $(ARGS)
endif

gpu-bundle: test-cuda
	@scripts/setup.sh bundle
	cmake --preset dev -DPLANISH_BUNDLE_PYTHON=$(CURDIR)/.venv/python3.12/include/python3.12
	cmake --build --preset dev --target planish_bundle_python planish_emulated_tests
	scripts/gpu-bundle.sh $(BUILD)

test-rust: build
	@scripts/setup.sh test
	@scripts/setup.sh rust
	PYTHONPATH="$(PYTHONPATH):tests" .venv/bin/python tests/rust/models.py build/rust/models
	$(CARGO) test
	$(CARGO) clippy --all-targets -- --deny warnings
	$(CARGO) doc
	$(CARGO) fmt --check

test-windows test-arm: test-%: build
	@scripts/setup.sh test
	@scripts/setup.sh $*
	cmake --preset $* $(filter -DPLANISH_WERROR=%,$(CMAKE_FLAGS))
	cmake --build build/$*
	$(if $(filter windows,$*),cpack --config build/windows/CPackConfig.cmake -B dist)
	.venv/bin/python -m pytest -rfEs tests/cross -k '$*$(if $(QUICK), and not thorough)' $(ARGS)

test-avx512: configure
	@scripts/setup.sh avx512 "$(BOCHS_ROOT)"
	cmake --build --preset dev --target planish_tests
	tests/avx512/run.sh "$(BOCHS_ROOT)" $(BUILD)/tests/planish_tests $(ARGS)

test-install: build
	@scripts/setup.sh test
	@scripts/setup.sh install
	.venv/bin/python -m pytest tests/install $(ARGS)

# The cluster gets a network of its own, which holds only the loopback device. Despite its name, the second variable
# holds on Linux too, and keeps Ray from looking for an outside address.
test-ray: build
	@scripts/setup.sh ray "$(RAY_ENV)"
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - \
	  env RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 PYTHONPATH="$(PYTHONPATH):$(CURDIR)" \
	  "$(RAY_ENV)/bin/python" -m pytest tests/ray $(ARGS)

test-serving: build
	@scripts/setup.sh serving "$(SERVING_ENV)"
	"$(SERVING_ENV)/bin/python" -m pytest tests/serving -s $(ARGS)

test-scale: build
	@scripts/setup.sh test
	@scripts/setup.sh scale
	.venv/bin/python -m pytest tests/scale -s $(ARGS)

test-sanitize:
	@scripts/setup.sh build
	@scripts/setup.sh test
	@scripts/setup.sh sanitize
	ONNX_BACKEND_DATA=$(ONNX_CASES) scripts/sanitize.sh asan $(OTHER_SUITES:%=--ignore=tests/%) $(ARGS)
	scripts/sanitize.sh tsan $(OTHER_SUITES:%=--ignore=tests/%) $(ARGS)

fuzz: build
	@scripts/setup.sh test
	@scripts/setup.sh fuzz
	cmake --preset fuzz
	cmake --build build/fuzz --target fuzzers
	PYTHONPATH="$(PYTHONPATH):tests" .venv/bin/python tests/fuzz/seeds.py build/fuzz/seeds
	scripts/fuzz.sh $(ARGS)

bench: build
	@scripts/setup.sh models "$(MODELS_ENV)"
	cmake --build --preset dev --target agents_cost provider_cost
	"$(MODELS_ENV)/bin/python" -m bench $(ARGS)

bench-ports: test-windows
	@scripts/setup.sh rust
	@scripts/setup.sh models "$(MODELS_ENV)"
	cmake --build --preset dev --target agents_cost
	$(CARGO) build --release --example agents_cost
	WINEPREFIX=$(CURDIR)/build/windows/wine WINEDEBUG=-all LD_LIBRARY_PATH=$(BUILD) "$(MODELS_ENV)/bin/python" -m bench.ports

bench-kernels: build
	cmake --build --preset dev --target micro_kernels
	build/dev/bench/micro_kernels

lint:
	@scripts/setup.sh build
	@scripts/setup.sh test
	@scripts/setup.sh lint
	$(EACH_FILE) $(CPP_SOURCES) $(CPP_HEADERS) | xargs -0 clang-format-19 --dry-run --Werror
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy $(wildcard python bench examples scripts/*.py)
	cmake --preset lint
	run-clang-tidy-19 -p build/lint -quiet -warnings-as-errors='*' '^(?!.*(/\.venv/|/release\.cpp$$|\.cu$$))'
	clang-tidy-19 -p build/lint --quiet --warnings-as-errors='*' --extra-arg=-I$(CURDIR)/include $(BUILT_APART)
	scripts/check-paths.sh build/lint

format:
	@scripts/setup.sh lint
	$(EACH_FILE) $(CPP_SOURCES) $(CPP_HEADERS) | xargs -0 clang-format-19 -i
	.venv/bin/ruff check --select I --fix
	.venv/bin/ruff format
