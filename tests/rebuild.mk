# SPDX-License-Identifier: BSD-2-Clause
# Builds the provider again with another compiler, which automake cannot do.
# tests/checks.include sets top, out, compile, provider, support and libs.

objects = $(patsubst %.c,$(out)/%.o,$(filter %.c,$1))

.SECONDARY:

$(out)/%.o: $(top)/%.c
	@mkdir -p $(@D)
	$(compile) -MMD -MP -c -o $@ $<

$(out)/libsmr.a: $(call objects,$(provider))
	rm -f $@
	$(AR) rcs $@ $^

$(out)/libsmr-fi.so: $(call objects,$(plugin)) $(out)/libsmr.a
	$(compile) -shared -Wl,-z,nodelete -o $@ $^ $(libs)

$(out)/unit: $(call objects,$(support)) $(out)/libsmr.a
	$(compile) -rdynamic -o $@ $^ $(unit_libs) $(libs)

$(out)/fuzz-%: $(out)/tests/fuzz/%.o $(call objects,$(support)) $(out)/libsmr.a
	$(compile) -fsanitize=fuzzer -o $@ $^ $(libs)

-include $(shell find $(out) -name '*.d' 2>/dev/null)
