# SPDX-License-Identifier: GPL-2.0-or-later
# Builds rdmacm-mux. The top folder's Makefile runs this, from there.

PVRDMA_BUILD ?= build
LIBRARIES := glib-2.0 libibverbs libibumad libmnl libsystemd zlib
SHARED := hw/rdma/address/rdma_gid hw/rdma/util/rdma_listener hw/rdma/util/rdma_number \
          hw/rdma/mux/host_port hw/rdma/mux/mux_stream
SOURCES := $(wildcard contrib/rdmacm-mux/*.c) $(SHARED:=.c)
CFLAGS ?= -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong

$(PVRDMA_BUILD)/bin/rdmacm-mux: $(SOURCES) $(SHARED:=.h) hw/rdma/mux/mux_protocol.h \
                                hw/rdma/util/rdma_version.h contrib/rdmacm-mux/mux.h
	mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -I. $(CFLAGS) $(INSTRUMENT) \
	    -o $@ $(SOURCES) $(LDFLAGS) $(shell pkg-config --cflags --libs $(LIBRARIES))
