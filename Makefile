.DEFAULT_GOAL := build
.PHONY: build demo bench test unit fuzz e2e chaos lint generate need-go

# Extra flags for the end-to-end tests, such as E2E_FLAGS='-run Hook -v'.
E2E_FLAGS ?=
# The seed of the property tests; 0 picks a new one each time.
RAPID_SEED ?= 1
# How long `make fuzz` gives each target, and more flags for it.
FUZZ_TIME ?= 1m
FUZZ_FLAGS ?=
# Flags for the benchmark, such as BENCH_FLAGS='-only unchanged -runs 9'.
BENCH_FLAGS ?=
# CLUSTER_NODES=0 starts a control plane alone, and leaves out the tests in which pods run.
ifeq ($(CLUSTER_NODES),0)
E2E_TAGS := e2e,nodeless
else
E2E_TAGS := e2e
endif

build: need-go
	go build -o bin/progressive-helm ./cmd/action

demo: build
	go run ./e2e/demo

bench: build
	helm=$$(hack/tool helm4) && go run ./e2e/bench -helm "$$helm" $(BENCH_FLAGS)

test: unit e2e

unit: need-go
	RAPID_SEED=$(RAPID_SEED) RAPID_NOFAILFILE=true go test ./internal/... ./e2e/bench

fuzz: need-go
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z]*' internal | sed 's|/[^/]*:func||' | sort | while read -r package target; do \
		echo "$$target"; go test "./$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) $(FUZZ_FLAGS) || exit; \
	done

e2e: need-go
	go test -tags $(E2E_TAGS) -count 1 -parallel 5 -timeout 20m ./e2e $(E2E_FLAGS)

# Kills runs at every one of their writes; `make e2e` takes a sample. Most of it is waiting for locks.
chaos: need-go
	CHAOS=all go test -tags $(E2E_TAGS) -count 1 -parallel 10 -timeout 90m ./e2e -v -run KilledAtAnyWrite $(E2E_FLAGS)

lint: need-go
	go vet -tags e2e,unproven ./...
	lint=$$(hack/tool golangci-lint) && "$$lint" run
	lint=$$(hack/tool actionlint) && PATH="$${lint%/*}:$$PATH" actionlint .github/workflows/*.yml docs/recipes/github-*.yml

# Rewrites the inputs and outputs in both action.yml files, and the report's examples.
generate: need-go
	UPDATE_GOLDEN=1 go test -count 1 -run 'TestViews|TestBothActions' ./internal/report ./internal/action

need-go:
	@command -v go >/dev/null || { echo 'Go $(word 2,$(shell grep "^go " go.mod)) or later is needed: see https://go.dev/doc/install' >&2; exit 1; }
