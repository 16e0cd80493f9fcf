# SPDX-License-Identifier: GPL-2.0-or-later
# Each target installs, fetches and builds what it needs. See "make help".

MAKEFLAGS += --no-print-directory
PREFIX ?= /usr/local
# Captured frames of other implementations, if there are any beside the checkout.
ROCE_VECTORS ?= $(wildcard ../shared/vectors)

# A flavour is another build of everything, for tests, in build/FLAVOUR.
FLAVOUR :=
TSAN_SHIMS := $(CURDIR)/build/threads/shims.o
INSTRUMENT_sanitized := -g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
INSTRUMENT_threads := -g -O1 -fsanitize=thread -Wno-tsan -Wl,$(TSAN_SHIMS),--wrap=qemu_ram_mmap,--wrap=mmap
INSTRUMENT_coverage := -g -O1 --coverage -fprofile-update=atomic
INSTRUMENT := $(INSTRUMENT_$(FLAVOUR))
PVRDMA_BUILD := $(CURDIR)/build$(FLAVOUR:%=/%)
export QEMU_SRC VFIO_USER_SRC QEMU_SERIES ROCE_VECTORS FLAVOUR INSTRUMENT PVRDMA_BUILD

PYTHON := /usr/bin/python3
TEST_PROCESSES := 2
PYTEST := $(PYTHON) -m pytest -n $(TEST_PROCESSES) --dist loadgroup
NEED := scripts/install-packages.sh
UNIT := $(MAKE) -s -j$(shell nproc) -f tests/unit.mk
LAB := $(PVRDMA_BUILD)/bin/pvrdma-lab
FUZZERS ?= guest wire rings shm greeting saved mux verbs server

.PHONY: all server demo install uninstall deb guest-deb provider bundle patch test test-unit test-races guest-image guest-images \
        test-guests test-all test-sanitized test-threads test-lts soak conformance coverage bench fuzz lint format \
        clean help
# The steps share the processors and the package manager.
.NOTPARALLEL:

all: ## Build qemu-pvrdma, pvrdma-server, rdmacm-mux, pvrdma-check and pvrdma-lab, into build/bin
	@$(NEED) unit qemu $(if $(QEMU_SRC),,guest)
	@scripts/build-qemu.sh
	@$(MAKE) server
	@$(MAKE) -s -f contrib/rdmacm-mux/Makefile
	@$(MAKE) -s -j$(shell nproc) -f contrib/pvrdma-check/Makefile
	@ln -sf qemu-system-x86_64 $(PVRDMA_BUILD)/bin/qemu-pvrdma

server: ## Build only pvrdma-server and pvrdma-lab, for a stock QEMU
	@scripts/check-dependencies.sh unit 2>/dev/null || $(NEED) unit
	@$(MAKE) -s -j$(shell nproc) -f contrib/pvrdma-server/Makefile
	@ln -sfr lab/pvrdma-lab $(LAB)

# The guest's downloads overlap with QEMU's build.
demo: ## Boot two guests and show RDMA between them
	@$(NEED) unit qemu guest
	@printf '%s\n' all guest-image | xargs -P 2 -n 1 $(MAKE)
	@$(LAB) demo

# Under sudo, another build would start afresh in root's cache.
install: $(if $(and $(SUDO_USER),$(wildcard $(LAB))),,all) ## Install it (PREFIX=/usr/local DESTDIR=)
	@scripts/install.sh install '$(DESTDIR)' '$(PREFIX)'

uninstall: ## Remove what that installed
	@scripts/install.sh uninstall '$(DESTDIR)' '$(PREFIX)'

deb: all ## Make a Debian package, in build/
	@scripts/build-deb.sh

provider: ## Build the guest's extended provider, as a folder for any guest, in build/provider
	@$(NEED) guest
	@built=$$(scripts/build-provider.sh) && rm -rf $(PVRDMA_BUILD)/provider && \
	    mkdir -p $(PVRDMA_BUILD) && cp -a "$$built" $(PVRDMA_BUILD)/provider

guest-deb: ## Make the package that gives a Debian guest its driver and provider, in build/
	@$(NEED) guest
	@scripts/build-guest-deb.sh

bundle: all ## Make an archive that runs on any x86-64 Linux, in build/
	@$(NEED) guest bundle
	@scripts/build-bundle.sh

patch: ## Write the device, and two fixes for vfio-user, as patches to QEMU, in build/
	@$(NEED) qemu
	@scripts/write-patch.sh
	@scripts/write-vfio-user-patches.sh

test-unit: ## Test the device without QEMU, under ASan and UBSan
	@$(NEED) unit
	@$(UNIT) run

test-races: ## Run the unit tests that have an engine under TSan
	@$(NEED) unit
	@$(UNIT) $(TSAN_SHIMS)
	@$(MAKE) FLAVOUR=threads test-unit \
	    UNIT_ARGS='-p /fabric -p /threads -p /shm/threads -p /attached_socket -p /server -p /switch'

guest-image:
	@$(NEED) guest
	@lab/build-image.sh >/dev/null

guest-images: guest-image
	@lab/build-tools.sh >/dev/null

test-guests: all guest-images
	@$(NEED) test
	@$(UNIT) program
	@$(PYTEST) -m '$(or $(MARKED),not slow)' $(TESTS)

# Each of the first four has stretches that leave a processor idle.
test: ## Run those two, and test it in QEMU with real guests
	@$(NEED) unit qemu guest test
	@printf '%s\n' all guest-images test-unit test-races | xargs -P 3 -n 1 $(MAKE)
	@$(MAKE) test-guests MARKED='$(or $(MARKED),not slow and not extended)'

test-all: test ## Also run the slow tests, and the next four targets
	@$(UNIT) run UNIT_ARGS='-m thorough'
	@$(PYTEST) -m '(slow or extended) and not soak'
	@$(MAKE) test-sanitized test-threads test-lts soak

test-sanitized: ## Run the guest tests with QEMU built under ASan and UBSan
	@$(MAKE) FLAVOUR=sanitized test-guests

test-threads: test-races ## Also run the guest tests that have several threads under TSan
	@$(MAKE) FLAVOUR=threads test-guests MARKED=threads

test-lts: ## Run the guest tests on QEMU 10.0
	@$(MAKE) FLAVOUR=lts QEMU_SERIES=10.0 QEMU_SRC= test-guests

soak: ## Run mixed traffic and faults for half an hour (SOAK_MINUTES=30)
	@$(MAKE) test-guests MARKED=soak TESTS=-s TEST_PROCESSES=0

conformance: all ## Run other projects' test suites on each device (SUITES='rdma-core perftest tensorpipe fabtests mpich')
	@PYTHONPATH=lab $(PYTHON) tests/conformance/run.py --suites '$(SUITES)' $(CONFORMANCE_ARGS)

coverage: ## Measure the lines of hw/ and contrib/ that the tests run
	@$(NEED) coverage
	@rm -rf build/coverage
	@$(MAKE) FLAVOUR=coverage test-unit test-guests MARKED='not slow or threads'
	@scripts/report-coverage.sh build/coverage

bench: all ## Measure the device and its baselines (LEVELS='device guest server loss nested migration monitor')
	@$(NEED) test bench
	@$(UNIT) KIND=bench program
	@PYTHONPATH=lab:tests/guest $(PYTHON) tests/bench/run.py $(LEVELS)

fuzz: ## Fuzz each parser (FUZZ_SECONDS=1200 FUZZERS='guest wire rings shm greeting saved mux verbs server')
	@$(NEED) unit fuzz
	@$(UNIT) KIND=fuzz program
	@scripts/fuzz.sh $(or $(FUZZ_SECONDS),1200) $(FUZZERS)

lint: ## Check the style of all code, and analyse it
	@$(NEED) unit qemu guest test lint
	@$(UNIT) headers
	@scripts/lint.sh

format: ## Reformat the C code
	@$(NEED) lint
	@find contrib docs hw lab tests -name '*.[ch]' -exec clang-format -i {} +

clean: ## Remove build/ (the cache stays)
	rm -rf build

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-15s %s\n", $$1, $$2 }' Makefile
