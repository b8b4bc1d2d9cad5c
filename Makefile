# make, make install, make installcheck: as for any PGXS extension (PG_CONFIG, DESTDIR).
# The goals in TASKS find or fetch a PostgreSQL themselves and run a private copy of it; see
# docs/internals/testing.md.

TASKS = up psql down demo test test-all test-assert test-upstream test-counts test-budget \
	test-upgrade test-miri test-package assertion-build storm bench studies lint package schema

# Cargo's profile: release or dev.
PROFILE ?= release
ifeq ($(filter $(PROFILE),release dev),)
$(error PROFILE must be release or dev, not "$(PROFILE)")
endif
export PROFILE

# Cargo's optional features. "make FEATURES=" leaves the load generators out.
FEATURES ?= load
export FEATURES

ifneq ($(filter-out $(TASKS),$(or $(MAKECMDGOALS),all)),)

EXTENSION = pglockext
DATA = $(sort $(wildcard sql/pglockext--*.sql))
REGRESS = $(sort $(basename $(notdir $(filter-out $(DATA),$(wildcard sql/*.sql)))))
REGRESS_OPTS = --load-extension=pglockext
ISOLATION = $(sort $(basename $(notdir $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = --load-extension=pglockext --inputdir=test

# Some crates compile C, and get the caller's flags: PGXS appends the word in PROFILE to its own.
library: CC := $(CC)
library: CFLAGS := $(CFLAGS)
library: CPPFLAGS := $(CPPFLAGS)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)
ifeq ($(wildcard $(PGXS)),)
$(error "$(PG_CONFIG)" leads to no PostgreSQL development files. Install them \
	(on Debian, postgresql-server-dev-NN) or set PG_CONFIG. "make demo" needs neither)
endif
include $(PGXS)

# An assertion build has other struct layouts, and so other bindings.
ASSERTIONS := $(findstring --enable-cassert,$(shell $(PG_CONFIG) --configure))
TARGET_DIR = target/pg$(MAJORVERSION)$(if $(ASSERTIONS),-assert)
LIBRARY = $(TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))/libpglockext.so
INSTALLED_LIBRARY = $(DESTDIR)$(pkglibdir)/pglockext$(DLSUFFIX)

.PHONY: library install-library uninstall-library clean-library
all: library
install: install-library
uninstall: uninstall-library
clean: clean-library

library:
	@PG_CONFIG='$(PG_CONFIG)' TARGET_DIR=$(TARGET_DIR) scripts/cargo build --profile $(PROFILE)

install-library: library
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_SHLIB) $(LIBRARY) '$(INSTALLED_LIBRARY)'

uninstall-library:
	rm -f '$(INSTALLED_LIBRARY)'

clean-library:
	rm -rf $(TARGET_DIR)

endif

.PHONY: $(TASKS)
$(TASKS):
	@scripts/task $@
