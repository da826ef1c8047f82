# Long runs under faults. `make test` has a short one of each form.
MINUTES   ?= 5
SCHEDULES ?= 2000
SEED      ?= $(shell date +%s)
FUZZTIME  ?= 30s

FAULT_TEST := go test -count=1 -timeout=0

.PHONY: test-faults test-simulation test-processes test-mutants fuzz
test-faults: test-simulation test-processes
	$(FAULT_TEST) -tags faults ./internal/local ./tests/keys

test-simulation:
	cd tests/faults/sim && $(FAULT_TEST) -cpu=1 -schedules=$(SCHEDULES) -seed=$(SEED)

test-processes: lib
	cd tests/faults/procs && $(FAULT_TEST) -minutes=$(MINUTES) -seed=$(SEED)

test-mutants:
	cd tests/faults/mutants && $(FAULT_TEST) -hunt

fuzz:
	@set -e; for package in $$(go list -f '{{.Dir}}' ./...); do \
		for target in $$(grep -shoP '^func \KFuzz\w+' "$$package"/*_test.go); do \
			echo "fuzzing $$target in $$package"; \
			go test -C "$$package" -run='^$$' -fuzz="^$$target$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=20x -timeout=0; \
		done; \
	done
