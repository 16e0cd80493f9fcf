# SPDX-License-Identifier: GPL-2.0-or-later
# Builds pvrdma-server. The top folder's Makefile runs this, from there.

PVRDMA_BUILD ?= build
OUT := $(PVRDMA_BUILD)/server
.DEFAULT_GOAL := $(PVRDMA_BUILD)/bin/pvrdma-server
include scripts/portable.mk

ISAL := $(shell pkg-config --exists libisal && echo libisal)
LIBRARIES := glib-2.0 json-c libseccomp libsystemd libibverbs libmlx5 zlib $(ISAL)
CFLAGS ?= -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong
# As in hw/net/pvrdma/meson.build.
INLINING := -flto=auto --param=hot-bb-frequency-fraction=1000000
BUILD := $(CFLAGS) $(or $(INSTRUMENT),$(INLINING))
FLAGS := $(PORTABLE_FLAGS) $(if $(ISAL),-DCONFIG_ISAL) $(call system_includes,$(LIBRARIES))
# Sanitizers and coverage write files and start processes of their own.
ifneq ($(INSTRUMENT),)
SERVER_SOURCES := $(filter-out %/sandbox.c,$(SERVER_SOURCES)) tests/sandbox/none.c
endif
OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(DEVICE_SOURCES) $(SERVER_SOURCES))

$(.DEFAULT_GOAL): $(OBJECTS) $(VFIO_USER_OBJECTS)
	mkdir -p $(@D)
	+$(CC) $(BUILD) -o $@ $^ $(LDFLAGS) $(shell pkg-config --libs $(LIBRARIES))

$(OUT)/%.o: %.c | $(TRACE_HEADERS)
	mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(FLAGS) $(BUILD) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
