# The upgrade from the last release. Included by the top Makefile.

RELEASED_COMMIT := b49a4f7
RELEASED        := $(abspath $(BUILD))/released-$(RELEASED_COMMIT)

.PHONY: test-upgrade test-lifetime released
test-upgrade: all released
	go test -count=1 -timeout=20m -tags upgrade ./tests/upgrade -released='$(RELEASED)' -current='$(abspath $(BUILD))/bin/chubby' $(UPGRADE)

# One cell from its founding by the release, under faults for MINUTES.
test-lifetime: lib released
	cd tests/faults/procs && $(FAULT_TEST) -tags upgrade -run Lifetime -released='$(RELEASED)' -minutes=$(MINUTES) -seed=$(SEED)

# Today's drivers are copied into the release, and the tests build them there against its clients.
released: $(RELEASED)/build/done
	rm -rf '$(RELEASED)/internal/testkit/driver' && cp -R --parents internal/testkit/driver '$(RELEASED)'

# The release's binary, library and Python package.
$(RELEASED)/build/done:
	@git cat-file -e '$(RELEASED_COMMIT)^{commit}' 2>/dev/null || { \
	  echo "This test builds the released commit $(RELEASED_COMMIT), which is not here. It needs git and a clone with the history; in a shallow clone, run: git fetch --unshallow" >&2; exit 1; }
	rm -rf '$(RELEASED)' && mkdir -p '$(RELEASED)'
	git archive $(RELEASED_COMMIT) | tar -x -C '$(RELEASED)'
	GOFLAGS="$$(go env GOFLAGS) -buildvcs=false" $(MAKE) -s -C '$(RELEASED)' BUILD=build VERSION=0.0.0-g$(RELEASED_COMMIT) all
	touch '$@'
