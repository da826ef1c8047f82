# The upgrade from the last release. Included by the top Makefile.

RELEASED_COMMIT := b49a4f7
RELEASED        := $(abspath $(BUILD))/released-$(RELEASED_COMMIT)
RELEASED_GO     := GOFLAGS="$$(go env GOFLAGS) -buildvcs=false"

.PHONY: test-upgrade
test-upgrade: all $(RELEASED)/build/go-worker
	go test -count=1 -timeout=20m -tags upgrade ./tests/upgrade -released='$(RELEASED)' -current='$(abspath $(BUILD))/bin/chubby' $(UPGRADE)

# The release's binary, library and Python package, and last the Go client of its fault tests.
$(RELEASED)/build/go-worker:
	@git cat-file -e '$(RELEASED_COMMIT)^{commit}' 2>/dev/null || { \
	  echo "test-upgrade builds the released commit $(RELEASED_COMMIT), which is not here. It needs git and a clone with the history; in a shallow clone, run: git fetch --unshallow" >&2; exit 1; }
	rm -rf '$(RELEASED)' && mkdir -p '$(RELEASED)'
	git archive $(RELEASED_COMMIT) | tar -x -C '$(RELEASED)'
	$(RELEASED_GO) $(MAKE) -s -C '$(RELEASED)' BUILD=build VERSION=0.0.0-g$(RELEASED_COMMIT) all
	$(RELEASED_GO) go test -C '$(RELEASED)' -c -trimpath -o '$@' ./tests/faults/procs
