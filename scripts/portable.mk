# SPDX-License-Identifier: GPL-2.0-or-later
# For the makefiles that build the device without QEMU, in $(OUT): its sources,
# the server's, libvfio-user's, and headers in place of QEMU's tracing.

DEVICE_SOURCES := $(wildcard hw/rdma/*/*.c hw/rdma/*/*/*.c hw/net/pvrdma/*.c hw/net/pvrdma/host/*.c)
SERVER_SOURCES := $(wildcard contrib/pvrdma-server/*.c)
TRACE_HEADERS := $(OUT)/trace/trace-hw_rdma.h $(OUT)/trace/trace-hw_net_pvrdma.h

VFIO_USER := $(shell scripts/fetch-vfio-user.sh)
$(if $(VFIO_USER),,$(error there is no source of libvfio-user))
VFIO_USER_OBJECTS := $(patsubst $(VFIO_USER)/lib/%.c,$(OUT)/vfio-user/%.o, \
    $(filter-out %/tran_pipe.c,$(wildcard $(VFIO_USER)/lib/*.c)))

system_includes = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(1)))
PORTABLE_FLAGS := -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes \
    -I. -I$(OUT) -D_GNU_SOURCE -isystem $(VFIO_USER)/include

# The library calls that the conformance tests make fail, or stand in for.
TEST_WRAPS = $(patsubst %,-Xlinker --wrap=%,ibv_get_async_event ibv_ack_async_event \
    $(shell sed -nE 's/^FALLIBLE.(\w+).*/\1/p' tests/unit/failing_calls.c))

# Functions that only check their arguments' types.
$(OUT)/trace/trace-hw_rdma.h: hw/rdma/trace-events
$(OUT)/trace/trace-hw_net_pvrdma.h: hw/net/pvrdma/trace-events
$(TRACE_HEADERS):
	mkdir -p $(@D)
	{ echo '#pragma GCC system_header'; echo '#include "hw/rdma/core/rdma_types.h"'; \
	  sed -nE 's/^([a-z_]+\([^)]*\)).*/static inline void trace_\1 {}/p' $^; } >$@.$$$$ && \
	mv $@.$$$$ $@

$(OUT)/vfio-user/%.o: $(VFIO_USER)/lib/%.c
	mkdir -p $(@D)
	$(CC) -std=gnu99 -w -D_GNU_SOURCE -I$(VFIO_USER)/include $(call system_includes,json-c) \
	    $(BUILD) -fno-sanitize=undefined -c -o $@ $<
