# SPDX-License-Identifier: GPL-2.0-or-later
# The device without QEMU, linked with the driver model and either the unit
# tests or libFuzzer (KIND=fuzz). The strict adapter stands in for libibverbs,
# except in run-on-host. KIND=bench links the benchmark with QEMU's objects.

SHELL := bash
.SHELLFLAGS := -o pipefail -c

KIND := unit
OUT := build$(FLAVOUR:%=/%)/$(KIND)
SOURCES := $(wildcard hw/rdma/*/*.c hw/net/pvrdma/*.c tests/driver/*.c)
FUZZ_SOURCES := $(filter-out %/libfuzzer.c,$(wildcard tests/fuzz/*.c)) \
           contrib/rdmacm-mux/router.c contrib/rdmacm-mux/outbox.c
MODEL_SOURCES := $(wildcard tests/adapter/*.c)
HOST_LIBRARIES := libibverbs libmlx5
SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
ifeq ($(KIND),bench)
# The device and its glue come from QEMU's build.
SOURCES := $(filter-out hw/% %/qemu_glue.c,$(SOURCES) tests/unit/fixture.c \
           $(wildcard tests/bench/*.c))
BUILD := -O2 -flto=auto -fPIE
else ifeq ($(KIND),fuzz)
CC := clang
SOURCES += tests/unit/fixture.c tests/unit/glib_leak.c tests/fuzz/libfuzzer.c \
           $(FUZZ_SOURCES) $(MODEL_SOURCES)
BUILD := $(SANITIZE) -fsanitize=fuzzer
else
MODEL_SOURCES += $(FUZZ_SOURCES) \
           $(addprefix tests/unit/,targets_model.c test_adapters.c test_corpus.c)
SOURCES := $(sort $(SOURCES) $(MODEL_SOURCES) \
           $(filter-out %/targets_host.c,$(wildcard tests/unit/*.c)))
HOST_SOURCES := $(filter-out $(MODEL_SOURCES),$(SOURCES)) tests/unit/targets_host.c
BUILD := $(if $(filter threads,$(FLAVOUR)),,$(SANITIZE)) $(INSTRUMENT)
FALLIBLE := $(shell grep -oP '^FALLIBLE.\K\w+' tests/unit/failing_calls.c)
WRAPPED := $(FALLIBLE) ibv_get_async_event ibv_ack_async_event
WRAPS := $(WRAPPED:%=-Wl,--wrap=%)
endif
OBJECTS := $(SOURCES:%.c=$(OUT)/%.o)
HOST_OBJECTS := $(HOST_SOURCES:%.c=$(OUT)/%.o)
TRACE_HEADERS := $(OUT)/trace/trace-hw_rdma.h $(OUT)/trace/trace-hw_net_pvrdma.h

LIBRARIES := glib-2.0 libisal zlib
FLAGS := -std=gnu11 -g -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes \
         -I. -I$(OUT) -D_GNU_SOURCE -DCONFIG_ISAL \
         $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))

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
$(OUT)/tests/run: $(OBJECTS)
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

# In place of QEMU's tracing: functions that check their arguments' types.
$(OUT)/trace/trace-hw_rdma.h: hw/rdma/trace-events
$(OUT)/trace/trace-hw_net_pvrdma.h: hw/net/pvrdma/trace-events
$(TRACE_HEADERS): tests/unit.mk
	mkdir -p $(@D)
	{ echo '#pragma GCC system_header'; echo '#include "hw/rdma/core/rdma_types.h"'; \
	  sed -nE 's/^([a-z_]+\([^)]*\)).*/static inline void trace_\1 {}/p' $^; } >$@.$$$$ && \
	mv $@.$$$$ $@

-include $(sort $(OBJECTS:.o=.d) $(HOST_OBJECTS:.o=.d))
