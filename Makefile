export CGO_ENABLED := 0

# Finds or installs the programs named before "--", then runs the command after it.
WITH    := $(CURDIR)/deploy/e2e/tools/with
SERVERS := etcd kube-apiserver nats-server redis-server

# The race detector is the one thing that needs a C compiler.
RACE = $(if $(shell command -v $(firstword $(shell go env CC))),CGO_ENABLED=1 go test -race,go test)
# These packages start no goroutines, and their tests would take ten times as long under it.
SEQUENTIAL = $(addprefix ./services/,classifier/internal/engine cmd/crashfeed/internal/gate cmd/crashfeed/internal/scenarios \
	emitter/internal/message emitter/internal/route internal/crashlog internal/inventory internal/outage internal/redact \
	watcher/internal/bundle watcher/internal/objects watcher/internal/recorder)
CONCURRENT = $(filter-out $(shell go list $(SEQUENTIAL)),$(shell go list ./...))

# The root module's tests that need an outside program, and their packages.
E2E_FILES    = $(shell grep -rlE '^//go:build( .*[^!]| )e2e' --include='*_test.go' pkg services)
E2E_PACKAGES = $(addprefix ./,$(sort $(dir $(E2E_FILES))))
E2E_TESTS    = $(shell sed -nE 's/^func (Test[[:alnum:]_]*).*/\1/p' $(E2E_FILES) | paste -sd '|' -)

SEED      ?= 1
WORKLOADS ?= 500
BENCH     ?= .
FUZZTIME  ?= 1m

.PHONY: build run test lint test-e2e test-upgrade fuzz chaos soak bench bench-growth clean

build:
	go build -o bin/ ./services/cmd/...

run:
	go build -o bin/ ./services/cmd/crashfeed
	@if [ -n "$$KUBECONFIG" ] || [ -f "$$HOME/.kube/config" ]; then \
		exec bin/crashfeed run $(ARGS); \
	else \
		echo 'No kubeconfig in $$KUBECONFIG or ~/.kube/config, so this is the demo.'; \
		exec bin/crashfeed demo $(ARGS); \
	fi

# Vetting is left to lint, here and below: each build mode would vet every dependency again.
test:
	go test -vet=off $(SEQUENTIAL)
	@$(RACE) -vet=off $(CONCURRENT)

lint:
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet -tags e2e,upgrade ./... ./deploy/e2e/...
	$(WITH) golangci-lint -- golangci-lint run ./... ./deploy/e2e/...
	$(WITH) actionlint -- actionlint
	$(WITH) eslint -- eslint --max-warnings 0

test-e2e:
	$(if $(E2E_FILES),$(WITH) $(SERVERS) redis-sentinel chromium prometheus-alertmanager -- \
		go test -vet=off -count=1 -tags e2e -run '^($(E2E_TESTS))$$' $(E2E_PACKAGES))
	$(WITH) $(SERVERS) helm promtool node npm chromium -- go test -vet=off -count=1 -tags e2e -p 1 -parallel 16 -timeout 15m ./deploy/e2e/...

test-upgrade:
	$(WITH) $(SERVERS) -- go test -vet=off -count=1 -parallel 4 -timeout 15m -tags upgrade ./deploy/e2e/upgrade

fuzz:
	deploy/e2e/tools/fuzz '$(FUZZTIME)' '$(FUZZ)'

chaos:
	$(WITH) $(SERVERS) -- go test -vet=off -count=1 -v -timeout 0 -run '^TestChaos$$' ./deploy/e2e/chaos \
		-seed $(SEED) -length $(or $(LENGTH),90s) -workloads $(WORKLOADS) -faults '$(or $(FAULTS),all)'

soak:
	$(WITH) $(SERVERS) -- go test -vet=off -timeout 0 -run '^$$' -bench Soak -benchtime 1x ./deploy/e2e/soak -length $(or $(LENGTH),30m)

bench:
	$(WITH) $(SERVERS) -- go test -vet=off -timeout 0 -run '^$$' -bench '$(BENCH)' -benchtime 1x ./deploy/e2e/bench $(ARGS)
	$(if $(filter .,$(BENCH)),$(MAKE) bench-growth)

bench-growth:
	go test -vet=off -p 1 -run '^$$' -bench Growth -benchtime 1x $(dir $(shell find ./services -name growth_test.go | sort))

clean:
	rm -rf bin dist

-include deploy/deploy.mk
