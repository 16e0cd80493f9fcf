# SPDX-License-Identifier: GPL-2.0-or-later
# Builds pvrdma-check. The top folder's Makefile runs this, from there.

PVRDMA_BUILD ?= build
OUT := $(PVRDMA_BUILD)/check
.DEFAULT_GOAL := $(PVRDMA_BUILD)/bin/pvrdma-check
include scripts/portable.mk

# The files with a test for adapters, less those that need the strict model.
TESTS := $(shell grep -lE 'CONFORMANCE|VERBS|ON_HARDWARE|ON_ALL|TEST_ON.WITH_' tests/unit/test_*.c | \
                 xargs grep -L adapter/strict.h)
SOURCES := $(DEVICE_SOURCES) $(wildcard contrib/pvrdma-check/*.c) $(TESTS) \
           $(wildcard tests/driver/*.c) tests/unit/fixture.c tests/unit/failing_calls.c
OBJECTS := $(SOURCES:%.c=$(OUT)/%.o)

LIBRARIES := glib-2.0 json-c zlib
HOST_LIBRARIES := libibverbs libmlx5
CFLAGS ?= -O1 -D_FORTIFY_SOURCE=2 -fstack-protector-strong
BUILD := $(CFLAGS) $(INSTRUMENT)
FLAGS := $(PORTABLE_FLAGS) $(call system_includes,$(LIBRARIES) $(HOST_LIBRARIES))
WRAPS := $(TEST_WRAPS) $(patsubst %,-Xlinker --wrap=rdma_verbs_test_%,scatter windows uc qp_depth)
LINK = $(CC) $(BUILD) $(WRAPS) -o $@ $^ $(LDFLAGS) $(shell pkg-config --libs $(LIBRARIES))

$(.DEFAULT_GOAL): $(OBJECTS)
	mkdir -p $(@D)
	$(LINK) $(shell pkg-config --libs $(HOST_LIBRARIES))

$(OUT)/%.o: %.c | $(TRACE_HEADERS)
	mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(FLAGS) $(BUILD) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
