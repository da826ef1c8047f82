# libchubby: package cabi as a Go archive, linked with the C in src. Included by the top Makefile.

CFLAGS  ?= -O2
LIBDIR  ?= $(PREFIX)/lib
OBJCOPY ?= objcopy
MINGW   ?= x86_64-w64-mingw32-

C_DIR      := bindings/c
C_OBJ      := $(BUILD)/c
C_HEADER   := $(C_DIR)/include/chubby.h
C_IN_GO    := $(C_HEADER) cabi/call.h cabi/verbs.h
C_HEADERS  := $(C_IN_GO) $(C_DIR)/src/internal.h
C_PORTABLE := $(filter-out %linux.c %windows.c,$(wildcard $(C_DIR)/src/*.c))
C_LINUX    := $(C_PORTABLE) $(wildcard $(C_DIR)/src/*linux.c)
C_WINDOWS  := $(C_PORTABLE) $(C_DIR)/src/windows.c
C_EXAMPLES := $(patsubst $(C_DIR)/%.c,$(BUILD)/%,$(wildcard $(C_DIR)/examples/*.c))
C_TESTS    := $(patsubst $(C_DIR)/tests/%.c,$(C_OBJ)/tests/%,$(wildcard $(C_DIR)/tests/test_*.c))

# A forked child loads the Go half from the file, which may by then be another build with the same version.
C_LAYOUT    := $(firstword $(shell cat cabi/*.h | cksum))
C_LIB_FLAGS := -std=gnu11 -I$(C_DIR)/include -Icabi -DCHUBBY_VERSION='"$(VERSION)"' -DCHUBBY_LAYOUT='"+$(C_LAYOUT)"'
C_SANITIZE  := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
C_WARNINGS  := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wcast-qual -Wformat=2 -Wundef -Werror
C_SHARED    := -shared -fPIC -pthread -Wl,-soname,libchubby.so.1,--version-script=$(C_DIR)/src/libchubby.map \
               -Wl,-Bsymbolic,-z,nodelete,-z,relro,-z,now
C_USE_LIB   := -I$(C_DIR)/include -L$(BUILD)/lib -lchubby -pthread -Wl,-rpath,'$$ORIGIN/../lib'
C_GO_BUILD  := go build -buildmode=c-archive -trimpath -tags netgo,osusergo -ldflags '$(GO_LDFLAGS) -s=false'

.PHONY: lib lib-static lib-windows examples-c test-c test-c-installed lint-c install-c

lib: $(BUILD)/lib/libchubby.so
lib-static: $(BUILD)/lib/libchubby.a
lib-windows: $(BUILD)/windows/chubby.dll $(BUILD)/windows/chubby.lib
examples-c: $(C_EXAMPLES)

# src/start_linux.c starts the Go runtime itself, and says why it needs these two symbols.
$(C_OBJ)/go.a: $(GO_SOURCES) $(C_IN_GO)
	CGO_ENABLED=1 $(C_GO_BUILD) -o $(C_OBJ)/cabi.a ./cabi
	$(OBJCOPY) --remove-section .init_array \
	  --redefine-sym _rt0_$$(go env GOARCH)_linux_lib=go_runtime_main --globalize-symbol go_runtime_main \
	  --redefine-sym runtime.sigtable=go_signal_table --globalize-symbol go_signal_table $(C_OBJ)/cabi.a $@

$(BUILD)/lib/libchubby.so.1: $(C_LINUX) $(C_HEADERS) $(C_DIR)/src/libchubby.map $(C_OBJ)/go.a
	@mkdir -p $(@D)
	$(CC) $(C_LIB_FLAGS) $(CFLAGS) $(C_SHARED) $(LDFLAGS) -s -o $@.new $(C_LINUX) $(C_OBJ)/go.a -ldl
	mv $@.new $@

$(BUILD)/lib/libchubby.so: $(BUILD)/lib/libchubby.so.1
	ln -sf $(<F) $@

$(C_OBJ)/exports: $(C_HEADER)
	@mkdir -p $(@D)
	sed -n 's/^CHUBBY_API .*[ *]\(chubby_[a-z_]*\)(.*/\1/p' $< > $@

# One object, so that every symbol outside the header can be made local.
$(BUILD)/lib/libchubby.a: $(C_LINUX) $(C_HEADERS) $(C_OBJ)/go.a $(C_OBJ)/exports
	@mkdir -p $(@D)
	$(CC) $(C_LIB_FLAGS) $(CFLAGS) -DCHUBBY_STATIC -fPIC -r -nostdlib -Wl,-d -o $(C_OBJ)/chubby.o $(C_LINUX) $(C_OBJ)/go.a
	$(OBJCOPY) --keep-global-symbols $(C_OBJ)/exports --strip-unneeded $(C_OBJ)/chubby.o
	$(AR) rcs $@ $(C_OBJ)/chubby.o

$(C_OBJ)/windows/cabi.a: $(GO_SOURCES) $(C_IN_GO)
	CGO_ENABLED=1 GOOS=windows GOARCH=amd64 CC=$(MINGW)gcc $(C_GO_BUILD) -o $@ ./cabi

$(C_OBJ)/chubby.def: $(C_OBJ)/exports
	{ echo 'LIBRARY chubby.dll'; echo EXPORTS; cat $<; } > $@

# The DLL must export only the header's functions, so the .drectve section, where Go exports its own, is removed.
$(BUILD)/windows/chubby.dll: $(C_WINDOWS) $(C_HEADERS) $(C_OBJ)/windows/cabi.a $(C_OBJ)/chubby.def
	@mkdir -p $(@D)
	$(MINGW)objcopy --remove-section .drectve $(C_OBJ)/windows/cabi.a $(C_OBJ)/windows/go.a
	$(MINGW)gcc $(C_LIB_FLAGS) -O2 -shared -static -s -o $@ $(C_WINDOWS) $(C_OBJ)/chubby.def \
	  $(C_OBJ)/windows/go.a -lsynchronization -Wl,--out-implib,$(@D)/libchubby.dll.a

$(BUILD)/windows/chubby.lib: $(C_OBJ)/chubby.def
	@mkdir -p $(@D)
	$(MINGW)dlltool --input-def $< --output-lib $@

$(BUILD)/examples/%: $(C_DIR)/examples/%.c $(C_HEADER) | $(BUILD)/lib/libchubby.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $< $(C_USE_LIB)

# The tests get a library whose C half has the sanitizers too.
$(C_OBJ)/tests/libchubby.so.1: $(C_LINUX) $(C_HEADERS) $(C_DIR)/src/libchubby.map $(C_OBJ)/go.a
	@mkdir -p $(@D)
	$(CC) $(C_LIB_FLAGS) $(C_SANITIZE) $(C_SHARED) -o $@ $(C_LINUX) $(C_OBJ)/go.a -ldl

$(C_OBJ)/tests/test_%: $(C_DIR)/tests/test_%.c $(C_DIR)/tests/check.h $(C_HEADERS) | $(C_OBJ)/tests/libchubby.so.1
	$(CC) $(C_LIB_FLAGS) $(C_SANITIZE) -o $@ $< $| -pthread -Wl,-rpath,'$$ORIGIN'

C_RUN_TESTS = BUILD='$(abspath $(BUILD))' CC='$(CC)' MAKE='$(MAKE_COMMAND)' python3 -m unittest discover -s $(C_DIR)/tests

test-c: $(BUILD)/bin/chubby lib lib-static examples-c $(C_TESTS)
	$(CC) -std=c99 $(C_WARNINGS) -fsyntax-only -x c $(C_HEADER)
	$(C_RUN_TESTS)

test-c-installed: all lib-static
	@command -v pkg-config >/dev/null && command -v cmake >/dev/null || { echo "$@ needs pkg-config and cmake on PATH" >&2; exit 1; }
	$(C_RUN_TESTS) -p 'installed_*.py'

lint-c:
	@command -v $(CXX) >/dev/null && command -v $(MINGW)gcc >/dev/null || { echo "$@ needs $(CXX) and $(MINGW)gcc on PATH" >&2; exit 1; }
	$(CXX) -std=c++11 $(C_WARNINGS) -Wold-style-cast -fsyntax-only -x c++ $(C_HEADER)
	$(CC) $(C_LIB_FLAGS) $(C_WARNINGS) -Wstrict-prototypes -Wmissing-prototypes -fsyntax-only \
	  $(C_LINUX) $(wildcard $(addprefix $(C_DIR)/,examples/*.c tests/*.c)) $(wildcard bench/workers/chubby.c)
	$(CC) $(C_LIB_FLAGS) $(C_WARNINGS) -DCHUBBY_STATIC -fsyntax-only $(C_DIR)/src/linux.c
	$(MINGW)gcc $(C_LIB_FLAGS) $(C_WARNINGS) -fsyntax-only $(C_WINDOWS)

C_FILL = sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' \
             -e "s|@INCLUDE_FROM_LIB@|$$(realpath -ms --relative-to='$(LIBDIR)' '$(PREFIX)/include')|"

install-c: lib lib-static
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' $(C_HEADER)
	install -D -m 755 -t '$(DESTDIR)$(LIBDIR)' $(BUILD)/lib/libchubby.so.1
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(BUILD)/lib/libchubby.a
	ln -sf libchubby.so.1 '$(DESTDIR)$(LIBDIR)/libchubby.so'
	for file in pkgconfig/chubby.pc cmake/chubby/chubby-config.cmake cmake/chubby/chubby-config-version.cmake; do \
	  $(C_FILL) $(C_DIR)/$${file##*/}.in | install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)'/$$file || exit; \
	done
