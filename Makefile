.DEFAULT_GOAL := build
.PHONY: build shell demo bench test unit fuzz e2e chaos downloads lint generate need-go

# Extra flags for the end-to-end tests, such as E2E_FLAGS='-run Hook -v'.
E2E_FLAGS ?=
# One folder of e2e/tests, to run only its tests.
E2E_TOPIC ?=
# The seed of the property tests; 0 picks a new one each time.
RAPID_SEED ?= 1
# How long `make fuzz` gives each target, and more flags for it.
FUZZ_TIME ?= 1m
FUZZ_FLAGS ?=
# Flags for the benchmark, such as BENCH_FLAGS='-only unchanged -runs 9'.
BENCH_FLAGS ?=
# How many end-to-end tests run at once, and how long they may take in all.
E2E_PARALLEL ?= 8
E2E_TIMEOUT ?= 60m

# Everything is compiled in one of two ways, so that Go's cache serves each later step: as the
# program that is shipped, or with the race detector. `make lint` has already vetted the tests.
AS_SHIPPED = CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath"
GO_TEST = go test -race -trimpath -vet=off
E2E = hack/cluster run --all-images hack/e2e

build: need-go
	hack/build bin

# The status of the user's last command is no failure of make.
shell: build
	PATH="$(CURDIR)/bin:$$PATH" hack/cluster run sh -c 'echo "This shell reaches only the test cluster. Type exit to leave."; hack/shell || true'

demo: build
	$(AS_SHIPPED) hack/cluster run go run ./e2e/demo

bench: build
	helm=$$(hack/tool helm4) && $(AS_SHIPPED) hack/cluster run go run ./e2e/bench -helm "$$helm" $(BENCH_FLAGS)

test: unit e2e

# The scenarios spend much of their time waiting, so more of them run at once than there are cores.
unit: need-go
	@mkdir -p bin
	RAPID_SEED=$(RAPID_SEED) RAPID_NOFAILFILE=true $(GO_TEST) -parallel 8 -coverpkg ./internal/... -coverprofile bin/unit.cover ./...
	@hack/coverage bin/unit.cover 75

fuzz: need-go
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z]*' internal | sed 's|/[^/]*:func||' | sort | while read -r package target; do \
		echo "$$target"; go test "./$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) $(FUZZ_FLAGS) || exit; \
	done

# The limit goes to the test binaries, where it counts only the tests and not the builds before them.
e2e: downloads
	E2E_TOPIC=$(E2E_TOPIC) E2E_PARALLEL=$(E2E_PARALLEL) $(E2E) $(E2E_FLAGS) -args -test.timeout=$(E2E_TIMEOUT)

# Kills runs at every one of their writes; `make e2e` takes a sample. Most of it is waiting for locks.
chaos: downloads
	CHAOS=all E2E_TOPIC=recovery E2E_PARALLEL=10 $(E2E) -v -run KilledAtAnyWrite $(E2E_FLAGS) -args -test.timeout=120m
	CHAOS=all E2E_TOPIC=traffic E2E_PARALLEL=6 $(E2E) -v -run TrafficSteps/killed $(E2E_FLAGS) -args -test.timeout=60m

# Nothing can be downloaded from the network of hack/engine.
downloads: need-go
	@go mod download && hack/tool helm3 >/dev/null && hack/tool helm4 >/dev/null && hack/tool helmfile >/dev/null && hack/tool gateway-api >/dev/null
	@hack/previous-release >/dev/null || echo 'The test of the previous release will fail.' >&2

# A cache that two checkouts share would give one the findings of the other, under paths that no exclusion matches.
lint: need-go
	$(AS_SHIPPED) go vet -tags e2e ./...
	lint=$$(hack/tool golangci-lint) && $(AS_SHIPPED) GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" "$$lint" run
	lint=$$(hack/tool actionlint) && PATH="$${lint%/*}:$$PATH" actionlint .github/workflows/*.yml docs/recipes/github-*.yml

# Rewrites the inputs and outputs in both action.yml files, and the report's examples.
generate: need-go
	UPDATE_GOLDEN=1 $(GO_TEST) -count 1 -run 'TestViews|TestBothActions' ./internal/report ./internal/action

need-go:
	@command -v go >/dev/null || { echo 'Go $(word 2,$(shell grep "^go " go.mod)) or later is needed: see https://go.dev/doc/install' >&2; exit 1; }
