# The Windows build's tests, under Wine. Included by the top Makefile.

WINE_DIR     := $(abspath $(BUILD))/wine
WINE_GO      := CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go
WINE_FLAGS   := -trimpath -overlay '$(WINE_DIR)/overlay.json'
WINE_SOURCES := tests/windows/programs

.PHONY: test-windows

test-windows:
	@$(call need,wine,wine wine64)
	@$(call need,$(MINGW)gcc,gcc-mingw-w64-x86-64-win32)
	+$(MAKE) --no-print-directory $(BUILD)/bin/chubby lib-windows
	tests/windows/overlay.sh '$(WINE_DIR)'
	$(WINE_GO) build $(WINE_FLAGS) -o '$(WINE_DIR)/' ./cmd/chubby
	$(MINGW)gcc $(C_WARNINGS) -shared -o '$(WINE_DIR)/bcryptprimitives.dll' $(WINE_SOURCES)/bcryptprimitives.c
	$(MINGW)gcc $(C_WARNINGS) -o '$(WINE_DIR)/tree.exe' $(WINE_SOURCES)/tree.c
	$(MINGW)gcc $(C_WARNINGS) -o '$(WINE_DIR)/control.exe' $(WINE_SOURCES)/control.c
	$(MINGW)gcc $(C_WARNINGS) -I$(C_DIR)/include -o '$(WINE_DIR)/client.exe' $(WINE_SOURCES)/client.c -L$(BUILD)/windows -l:libchubby.dll.a
	$(MINGW)gcc $(C_WARNINGS) -I$(C_DIR)/include -o '$(WINE_DIR)/client-lib.exe' $(WINE_SOURCES)/client.c $(BUILD)/windows/chubby.lib
	cp $(BUILD)/windows/chubby.dll '$(WINE_DIR)'
	$(WINE_GO) test $(WINE_FLAGS) -c -o '$(WINE_DIR)/packages/' ./raftstore ./internal/fsutil ./internal/local ./internal/mirror \
		./daemon/advertise ./daemon/config ./daemon/datadir ./daemon/port ./daemon/provision ./daemon/relay
	CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' CHUBBY_WINE_PROGRAMS='$(WINE_DIR)' \
		tests/windows/with-wine.sh '$(WINE_DIR)/bcryptprimitives.dll' go test -count=1 -timeout 15m -tags wine ./tests/windows
