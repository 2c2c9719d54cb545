AC_PREREQ([2.69])
AC_INIT([smr], [1.0.0])
AC_CONFIG_SRCDIR([prov/util/list.h])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIR([config])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects nostdinc tar-ustar -Wall])
AM_SILENT_RULES([yes])

AS_CASE([$prefix$exec_prefix$bindir$libdir], [*" "*],
	[AC_MSG_ERROR([libtool cannot install into a path with a space.
Install under another prefix, then move that directory: smr still works.])])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static pic-only])

PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0])
PKG_CHECK_MODULES([CRITERION], [criterion], [have_criterion=yes],
	[have_criterion=no
	 AC_MSG_WARN([Criterion is missing: install it to run make check])])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])
AC_SEARCH_LIBS([dlopen], [dl])
AC_CHECK_HEADERS([valgrind/memcheck.h])

AC_ARG_ENABLE([werror],
	[AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_WITH([sanitizer],
	[AS_HELP_STRING([--with-sanitizer=LIST],
		[build with -fsanitize=LIST, such as address,undefined])])
AS_IF([test -n "$with_sanitizer" && test "$with_sanitizer" != no],
	[SANITIZE="-fsanitize=$with_sanitizer -fno-sanitize-recover=all"
	 SANITIZE="$SANITIZE -fno-omit-frame-pointer"])
AC_SUBST([SANITIZE])

AC_CONFIG_FILES([Makefile smr.pc])
AC_OUTPUT
