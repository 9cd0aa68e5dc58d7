# Short names for the CMake presets. Each target first installs what it lacks, unless ELMAN_INSTALL=no.
#
#   make                    the programs, in build/bin
#   make demo [TEXT=file]   trains a small language model and prints a sample
#   make wheel              a Python wheel that needs no compiler and no system package, in build/dist
#   make test               the tests; LAUNCHER="command" goes before those that run on a GPU
#   make test-cards         the kernels on four more emulated GPUs, and spills on sm_80, sm_100 and sm_120
#   make test-full          both of those, and their long grids
#   make test-python        the tests of the Python package, of installing it, and of the scripts written in Python
#   make sanitize           the tests under ASan and UBSan; make sanitize-threads, the CPU's under TSan
#   make fuzz               each fuzz target for FUZZ_SECONDS
#   make bench              the quick benchmarks, into build/bench-results; BENCH_FLAGS go to elman-bench
#   make lint               format and lint checks
#
# JOBS limits the cores in use, and CMAKE_FLAGS reaches CMake, as in CMAKE_FLAGS=-DELMAN_CUDA=OFF.

JOBS ?= $(shell nproc 2>/dev/null || echo 2)
DEMO_SECONDS ?= 30
FUZZ_SECONDS ?= 600
BENCH_FLAGS ?= --device all --kernel all
# These reach commands through the environment, so that any file name survives.
override TEXT := $(value TEXT)
export JOBS LAUNCHER TEXT

.PHONY: all demo wheel test test-cards test-full test-python sanitize sanitize-threads fuzz bench lint clean
.NOTPARALLEL:

configure = cmake --preset $(1) --log-level=NOTICE $(CMAKE_FLAGS)
build = cmake --build --preset $(1) --parallel $(JOBS)

all:
	@scripts/setup bench
	@$(call configure,release)
	@$(call build,release)

demo:
	@scripts/demo check "$$TEXT"
	@scripts/setup build
	@$(call configure,demo)
	@$(call build,demo)
	@scripts/demo run "$$TEXT" $(DEMO_SECONDS)

wheel:
	@scripts/setup wheel
	@scripts/wheel build/dist $(CMAKE_FLAGS)

test test-cards test-full:
	@scripts/setup test
	@$(call configure,test) -DELMAN_TEST_LAUNCHER="$$LAUNCHER"
	@$(call build,$@)
	@ctest --preset $@ --parallel $(JOBS)

test-python:
	@scripts/setup test python wheel
	@$(call configure,test)
	@$(call build,test) --target elman_python elman-refit
	@tools=$$(scripts/python-env) && PYTHONPATH="$$PWD/build/test/python/site" OMP_NUM_THREADS=1 \
	  PYTHONDONTWRITEBYTECODE= "$$tools/bin/python" -m pytest -q -n $(JOBS) --dist worksteal \
	  python/tests tests/bench tests/scripts
	@scripts/wheel-test $(CMAKE_FLAGS)

sanitize sanitize-threads:
	@scripts/setup test $(if $(filter sanitize-threads,$@),clang)
	@$(call configure,$@)
	@$(call build,$@)
	@ctest --preset $@ --parallel $(JOBS)

fuzz:
	@scripts/setup test clang
	@$(call configure,fuzz)
	@$(call build,fuzz)
	@scripts/fuzz $(FUZZ_SECONDS)

bench:
	@scripts/setup bench
	@$(call configure,release)
	@$(call build,release) --target elman-bench
	@build/bin/elman-bench --out build/bench-results $(BENCH_FLAGS)
	@echo "The tables and charts are in build/bench-results/results.md"

lint:
	@scripts/setup test lint python
	@$(call configure,test)
	@scripts/lint

clean:
	rm -rf build
