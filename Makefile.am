# SPDX-License-Identifier: BSD-2-Clause
ACLOCAL_AMFLAGS = -I config

AM_CPPFLAGS = -D_GNU_SOURCE -include $(top_builddir)/config.h \
	-I$(top_srcdir)/include -I$(top_srcdir)/prov/smr -I$(top_srcdir)/prov \
	-I$(top_srcdir)/fabtests \
	$(FABRIC_CFLAGS) $(HWLOC_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow \
	-Wstrict-prototypes -Wmissing-prototypes -Wno-unused-parameter \
	$(WERROR) $(SANITIZE)
AM_LDFLAGS = -pthread $(SANITIZE)

# Each directory adds to these lists in its own Makefile.include.
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
dist_man_MANS = man/fi_smr.7
TESTS =
unit_sources =
CLEANFILES =
EXTRA_DIST = LICENSE README.md autogen.sh docs

# The provider's code, linked into both the plugin and the unit tests.
noinst_LTLIBRARIES = libsmr.la
libsmr_la_SOURCES = prov/util/compiler.h prov/util/list.h
libsmr_la_LIBADD = $(FABRIC_LIBS) $(HWLOC_LIBS)

include prov/util/Makefile.include
include prov/smr/base/Makefile.include
include prov/smr/mem/Makefile.include
include prov/smr/core/Makefile.include
include prov/smr/journal/Makefile.include
include prov/smr/shm/Makefile.include
include prov/smr/net/Makefile.include
include prov/smr/api/Makefile.include
include preload/Makefile.include
include util/Makefile.include
include util/bench/Makefile.include
include kit/Makefile.include
include scripts/Makefile.include
include bench/Makefile.include
include tests/Makefile.include
include fabtests/Makefile.include
include fabtests/chaos/Makefile.include
include fabtests/faults/Makefile.include
include fabtests/hmem/Makefile.include
include fabtests/net/Makefile.include
include fabtests/mpi/Makefile.include
include fabtests/upstream/Makefile.include
