# SPDX-License-Identifier: GPL-2.0-or-later
# The device without QEMU, linked with the driver model and either the unit
# tests or libFuzzer (KIND=fuzz). The strict adapter stands in for libibverbs,
# except in run-on-host. KIND=bench links the benchmark with QEMU's objects.

SHELL := bash
.SHELLFLAGS := -o pipefail -c

KIND := unit
OUT := build$(FLAVOUR:%=/%)/$(KIND)
.DEFAULT_GOAL := run
include scripts/portable.mk
SOURCES := $(DEVICE_SOURCES) $(wildcard tests/driver/*.c)
FUZZ_SOURCES := $(filter-out %/libfuzzer.c,$(wildcard tests/fuzz/*.c)) \
           contrib/rdmacm-mux/router.c contrib/rdmacm-mux/send_queue.c tests/unit/served.c \
           $(filter-out %/main.c %/log.c %/sandbox.c %/qemu_args.c,$(SERVER_SOURCES))
MODEL_SOURCES := $(wildcard tests/adapter/*.c)
HOST_LIBRARIES := libibverbs libmlx5
SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
ifeq ($(KIND),bench)
# The device and its glue come from QEMU's build.
SOURCES := $(filter-out hw/% %/qemu_glue.c,$(SOURCES) tests/unit/fixture.c \
           $(wildcard tests/bench/*.c)) \
           $(patsubst %,contrib/pvrdma-provider/%.c,fence poll recv send)
$(OUT)/contrib/pvrdma-provider/%.o $(OUT)/tests/bench/provider_glue.o: \
    FLAGS += -isystem $(shell scripts/fetch-rdma-core.sh)/44
BUILD := -O2 -flto=auto -fPIE
else ifeq ($(KIND),fuzz)
CC := clang
SOURCES += tests/unit/fixture.c tests/unit/glib_leak.c tests/fuzz/libfuzzer.c \
           $(FUZZ_SOURCES) $(MODEL_SOURCES)
BUILD := $(SANITIZE) -O2 -fsanitize=fuzzer \
         -fno-sanitize-coverage=indirect-calls,stack-depth
# Only the product's coverage guides the fuzzers.
$(OUT)/tests/%.o: BUILD := $(SANITIZE) -O2
# A reset scans whole tables here, and comparing their indices guides nothing.
$(patsubst %,$(OUT)/hw/rdma/core/rdma_%.o,objects port) \
$(OUT)/hw/rdma/core/entry/rdma_lifecycle.o: \
    BUILD += -fno-sanitize-coverage=trace-cmp
else
MODEL_SOURCES += $(FUZZ_SOURCES) \
           $(addprefix tests/unit/,targets_model.c test_adapters.c test_corpus.c \
           test_reconnect.c test_switch.c test_trust.c) $(wildcard tests/unit/test_server*.c)
SOURCES := $(sort $(SOURCES) $(MODEL_SOURCES) \
           $(filter-out %/targets_host.c,$(wildcard tests/unit/*.c)))
HOST_SOURCES := $(filter-out $(MODEL_SOURCES),$(SOURCES)) tests/unit/targets_host.c
BUILD := $(if $(filter threads,$(FLAVOUR)),,$(SANITIZE)) $(INSTRUMENT)
WRAPS := $(TEST_WRAPS) -Wl,--wrap=rdma_soft_start_fast,--wrap=rdma_soft_receive_fast
endif
OBJECTS := $(SOURCES:%.c=$(OUT)/%.o)
HOST_OBJECTS := $(HOST_SOURCES:%.c=$(OUT)/%.o)

LIBRARIES := glib-2.0 libisal zlib
FLAGS := $(PORTABLE_FLAGS) -g -Werror -DCONFIG_ISAL \
         $(call system_includes,$(LIBRARIES) json-c)

.PHONY: run program headers flags

run: $(OUT)/tests/run
	G_SLICE=always-malloc $< $(UNIT_ARGS) | awk -f tests/summarise-tap.awk

program: $(OUT)/tests/run $(if $(HOST_SOURCES),$(OUT)/tests/run-on-host)

headers: $(TRACE_HEADERS)

flags:
	@echo $(FLAGS)

ifeq ($(KIND),bench)
$(OUT)/tests/run: tests/bench/qemu_glue.c $(OBJECTS) build/bin/qemu-system-x86_64
	scripts/link-with-qemu.py build/qemu-objects $@ $< $(OBJECTS)
else
$(OUT)/tests/run: $(OBJECTS) $(VFIO_USER_OBJECTS)
$(OUT)/tests/run: LINKED := json-c
$(OUT)/tests/run-on-host: $(HOST_OBJECTS)
$(OUT)/tests/run-on-host: LINKED := $(HOST_LIBRARIES)
$(OUT)/tests/run $(OUT)/tests/run-on-host:
	$(CC) $(BUILD) $(WRAPS) -o $@ $^ \
	    $(shell pkg-config --libs $(LIBRARIES) $(LINKED))
endif

$(OUT)/%.o: %.c tests/unit.mk | $(TRACE_HEADERS)
	mkdir -p $(@D)
	$(CC) $(FLAGS) $(BUILD) -MMD -MP -c -o $@ $<

%/shims.o: $(wildcard tests/threads/*.c)
	mkdir -p $(@D)
	$(CC) $(FLAGS) -fPIC -r -o $@ $^

-include $(sort $(OBJECTS:.o=.d) $(HOST_OBJECTS:.o=.d))
