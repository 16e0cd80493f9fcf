# SPDX-License-Identifier: GPL-2.0-or-later
# Each target installs, fetches and builds what it needs. See "make help".

MAKEFLAGS += --no-print-directory
PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest
NEED := scripts/install-packages.sh
UNIT := $(MAKE) -s -j$(shell nproc) -f tests/unit.mk
# Captured frames of other implementations, if there are any beside the checkout.
ROCE_VECTORS ?= $(wildcard ../shared/vectors)
export QEMU_SRC ROCE_VECTORS

.PHONY: all demo test test-unit test-all bench fuzz lint format clean help
# The steps share the processors and the package manager.
.NOTPARALLEL:

all: ## Build QEMU with the device, and rdmacm-mux, into build/bin (QEMU_SRC=DIR: from that tree)
	@$(NEED) unit qemu guest
	@scripts/build-qemu.sh
	@$(MAKE) -s -f contrib/rdmacm-mux/Makefile
	@ln -sfr lab/pvrdma-lab build/bin/pvrdma-lab

demo: all ## Boot two guests and show RDMA between them
	@build/bin/pvrdma-lab demo

test-unit: ## Test the device without QEMU, under ASan and UBSan
	@$(NEED) unit
	@$(UNIT) run

test: test-unit all ## Also test it in QEMU, with real guests
	@$(NEED) test
	@build/bin/pvrdma-lab image >/dev/null
	@$(PYTEST) -m 'not slow'

test-all: test ## Also run the slow tests
	@$(UNIT) run UNIT_ARGS='-m thorough'
	@$(PYTEST) -m slow

bench: all ## Measure the device and its baselines (LEVELS='device guest nested migration')
	@$(NEED) test bench
	@$(UNIT) BENCH=1 program
	@PYTHONPATH=lab:tests/guest $(PYTHON) tests/bench/run.py $(LEVELS)

fuzz: ## Fuzz each parser (FUZZ_SECONDS=1200 FUZZERS='guest wire rings saved mux')
	@$(NEED) unit fuzz
	@$(UNIT) FUZZ=1 program
	@scripts/fuzz.sh $(or $(FUZZ_SECONDS),1200) $(or $(FUZZERS),guest wire rings saved mux)

lint: all ## Check the style of all code, and analyse it
	@$(NEED) lint test
	@$(UNIT) headers
	@scripts/lint.sh

format: ## Reformat the C code
	@$(NEED) lint
	@find contrib hw lab tests -name '*.[ch]' -exec clang-format -i {} +

clean: ## Remove build/ (the cache stays)
	rm -rf build

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-10s %s\n", $$1, $$2 }' Makefile
