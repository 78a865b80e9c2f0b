# Each target installs the Debian or Ubuntu packages that it needs. CMake does the building.
BUILD ?= build
PREFIX ?= /usr/local
# For CMake, such as -DKOINE_FORTRAN=OFF.
OPTIONS ?=
CONFIGURE = cmake -G Ninja --log-level=WARNING $(OPTIONS)
# Many tests sleep, so there are more workers than CPUs.
PYTEST = /usr/bin/python3 -m pytest -q -rfEs -n $$((2 * $$(nproc))) --dist loadgroup

.PHONY: all configure product instrumented run test test-sanitized test-threads test-clang \
	test-aarch64 test-rhel8 test-verbs soak gpu-kit test-gpu lint bench bench-cores bench-transfers \
	install package package-rhel8 clean
.NOTPARALLEL:

all: configure
	ninja -C $(BUILD)

configure:
	@tools/install-packages build
	$(CONFIGURE) -B $(BUILD)

# What is installed, without the tests' programs.
product: configure
	ninja -C $(BUILD) src/abi/all cmd/all

run: configure
	ninja -C $(BUILD) mpiexec heat
	$(BUILD)/bin/mpiexec -n 4 $(BUILD)/examples/heat

# Here a third of the workers are asleep at any time; see tests/conftest.py.
test: all
	@tools/install-packages test
	$(PYTEST) -n $$((3 * $$(nproc))) --build-dir=$(BUILD) tests

# The sanitizers would report on UCX and libfabric, and spoil the measurement of freed memory.
FAULT_TESTS = tests/fault/test_soak.py tests/fault/test_recovery.py \
	-k 'not (ucx or ofi or silent or unreceived)'

# The tests' MPI programs again, under AddressSanitizer and UBSan.
test-sanitized:
	@tools/install-packages build test
	$(CONFIGURE) -B $(BUILD)/sanitized -DKOINE_LTO=OFF -DKOINE_SANITIZE=address,undefined \
		-DKOINE_FOREIGN_ABIS=OFF -DKOINE_FORTRAN=OFF
	ninja -C $(BUILD)/sanitized
	$(PYTEST) --build-dir=$(BUILD)/sanitized tests/test_programs.py -k '2-shm or 3-tcp or b:3'
	$(PYTEST) --build-dir=$(BUILD)/sanitized tests/gpu/test_runs.py
	$(PYTEST) --build-dir=$(BUILD)/sanitized tests/fabric/test_registration.py -k test_cache
	$(PYTEST) --build-dir=$(BUILD)/sanitized $(FAULT_TESTS) tests/fault/test_p2p.py

# The programs that have threads, or lean on the library's own, under ThreadSanitizer.
THREADED = coll/test_situations comm/test_threads dynamic/threads io/threads p2p/busy_sender \
	p2p/oversubscribed_threads p2p/test_threads rma/test_threads runtime/second_thread \
	runtime/test_sessions coll/test_threads fabric/endpoints io/overlap p2p/test_endpoints \
	rma/threaded_windows
INSTRUMENTED = -DKOINE_LTO=OFF -DKOINE_SANITIZE=thread -DKOINE_FOREIGN_ABIS=OFF -DKOINE_FORTRAN=OFF
instrumented:
	@tools/install-packages build
	$(CONFIGURE) -B $(BUILD)/threads $(INSTRUMENTED)
	ninja -C $(BUILD)/threads mpiexec traced_collectives

test-threads: instrumented
	@tools/install-packages test
	ninja -C $(BUILD)/threads $(THREADED:%=tests/%) tests/fabric/caching fault.soak fault.recovery \
		fault.windows
	$(PYTEST) --build-dir=$(BUILD)/threads tests/chosen.py tests/coll/counted.py \
		--programs "$(THREADED)"
	$(PYTEST) --build-dir=$(BUILD)/threads tests/fabric/test_registration.py -k test_cache
	$(PYTEST) --build-dir=$(BUILD)/threads $(FAULT_TESTS)
	$(PYTEST) --build-dir=$(BUILD)/threads tests/fault/test_windows_and_files.py -k no_rank_waits

# A short test of a build with another compiler, and of one for another processor.
SAMPLE = coll/test_situations p2p/test_random_traffic p2p/test_threads rma/test_random_operations
test-clang:
	@tools/install-packages build test
	CC=clang CXX=clang++ $(CONFIGURE) -B $(BUILD)/clang
	ninja -C $(BUILD)/clang mpiexec $(SAMPLE:%=tests/%)
	$(PYTEST) --build-dir=$(BUILD)/clang tests/chosen.py --programs "$(SAMPLE)"

test-aarch64:
	@tools/install-packages build aarch64
	$(CONFIGURE) -B $(BUILD)/aarch64 -DCMAKE_TOOLCHAIN_FILE=packaging/aarch64.cmake
	ninja -C $(BUILD)/aarch64 mpiexec $(SAMPLE:%=tests/%)
	$(PYTEST) --build-dir=$(BUILD)/aarch64 tests/chosen.py --programs "$(SAMPLE)" \
		--emulator "qemu-aarch64 -L /usr/aarch64-linux-gnu"

# Its tarball, under RHEL 8's C library and under this machine's.
test-rhel8: package-rhel8
	@tools/install-packages test
	$(PYTEST) --build-dir=$(BUILD)/rhel8 tests/rhel8

# On two emulated machines with Soft-RoCE and NFS. ONLY='-m quick' makes it a short run.
test-verbs: all
	@tools/install-packages verbs
	/usr/bin/python3 -m pytest -q -rfEs --build-dir=$(BUILD) tests/verbs $(ONLY)

# Seeded jobs whose ranks, agents and nodes die. It needs root.
JOBS ?= 1000
FIRST ?= 0
soak: configure
	@tools/install-packages test
	ninja -C $(BUILD) mpiexec fault.soak
	PYTHONPATH=tests /usr/bin/python3 -B -m fault.soak --build-dir $(BUILD) --first $(FIRST) \
		--jobs $(JOBS)

# A folder that can be copied to a machine with a GPU, and needs nothing installed there.
GPU_KIT ?= $(BUILD)/gpu-kit
GPU_LOGS ?= $(BUILD)/gpu-logs
gpu-kit: configure
	@tools/install-packages gpu-kit
	ninja -C $(BUILD) $$(tools/gpu-kit/make --targets)
	tools/gpu-kit/make $(BUILD) "$(GPU_KIT)"

# A kit that is there is run as it is. ONLY=tests or ONLY=bench runs a part.
test-gpu:
	@[ -f "$(GPU_KIT)/run" ] || $(MAKE) gpu-kit
	GPU_LOGS="$(GPU_LOGS)" sh "$(GPU_KIT)/run" $(ONLY)

lint: configure
	@tools/install-packages lint
	tools/lint $(BUILD)

bench: all
	python3 bench/run.py --build-dir $(BUILD)

# On 2 cores, then 3, 4, 6, 8 and so on to all that there are.
bench-cores: all
	@tools/install-packages plot
	python3 bench/run.py --build-dir $(BUILD) --groups cores --json $(BUILD)/cores.json
	/usr/bin/python3 bench/plot.py $(BUILD)/cores.json --output $(BUILD)/cores.svg

# Counts on described machines, beside those of the last release. That lacks three flags.
RELEASE = c5192c2
bench-transfers: instrumented
	mkdir -p $(BUILD)/release/source
	git archive $(RELEASE) | tar -x -C $(BUILD)/release/source
	$(CONFIGURE) -S $(BUILD)/release/source -B $(BUILD)/release $(INSTRUMENTED) -DKOINE_TESTS=OFF \
		-DCMAKE_C_FLAGS='-fno-builtin -U_FORTIFY_SOURCE -U__SSE2__'
	ninja -C $(BUILD)/release mpi_abi
	python3 bench/transfers.py --build-dir $(BUILD)/threads --baseline $(BUILD)/release

install: product
	cmake --install $(BUILD) --prefix "$(PREFIX)"

package: product
	packaging/make-packages $(BUILD) $(BUILD)/packages

# For glibc 2.28 and all later ones.
export RHEL8_TOOLCHAIN ?= $(abspath $(BUILD))/rhel8-toolchain
package-rhel8:
	@tools/install-packages build
	packaging/rhel8-toolchain "$(RHEL8_TOOLCHAIN)"
	$(CONFIGURE) -B $(BUILD)/rhel8 -DCMAKE_TOOLCHAIN_FILE=packaging/rhel8.cmake -DKOINE_TESTS=OFF
	ninja -C $(BUILD)/rhel8 src/abi/all cmd/all
	packaging/make-packages $(BUILD)/rhel8 $(BUILD)/rhel8/packages

clean:
	rm -rf $(BUILD)
