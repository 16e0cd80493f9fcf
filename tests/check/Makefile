# SPDX-License-Identifier: GPL-2.0-or-later
# pvrdma-check's own objects, linked with the strict adapter for test_check.py.

include contrib/pvrdma-check/Makefile

MODEL_OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(wildcard tests/adapter/*.c tests/check/*.c))
.DEFAULT_GOAL := $(OUT)/on-models

$(OUT)/on-models: $(OBJECTS) $(MODEL_OBJECTS)
	$(LINK) -Wl,--wrap=ibv_dereg_mr,--wrap=mlock2

-include $(MODEL_OBJECTS:.o=.d)
