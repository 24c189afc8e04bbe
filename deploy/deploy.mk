CHART     := deploy/helm/crashfeed
VERSION   ?= $(or $(shell git describe --tags --match 'v*' --always --dirty 2>/dev/null),devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
# The architectures of the images.
ARCHES    ?= $(shell go env GOARCH)
# These two are the chart's defaults.
REGISTRY  ?= ghcr.io/crashfeed
TAG       ?= $(shell sed -n 's/^appVersion: //p' $(CHART)/Chart.yaml)

RELEASE_BUILD = go build -ldflags '-s -w -X github.com/crashfeed/crashfeed/services/internal/service.version=$(VERSION)'
SHA256SUM     = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
TEST_INSTALLED = go test -vet=off -count=1 -v -timeout 45m -tags installed ./deploy/e2e/installed

.PHONY: dist linux-binaries images test-cluster test-compose

dist:
	rm -rf dist/crashfeed_* dist/checksums.txt
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=crashfeed_$(VERSION:v%=%)_$${os}_$$arch; \
		echo "dist/$$name"; \
		GOOS=$$os GOARCH=$$arch $(RELEASE_BUILD) -o dist/$$name/ ./services/cmd/crashfeed; \
		cp $(wildcard LICENSE README.md) dist/$$name/; \
		(cd dist && if [ $$os = windows ]; then zip -qr $$name.zip $$name; else tar -czf $$name.tar.gz $$name; fi); \
		rm -r dist/$$name; \
	done
	cd dist && $(SHA256SUM) crashfeed_* >checksums.txt

# What the Dockerfile takes with BINARIES=prebuilt.
linux-binaries:
	$(foreach arch,$(ARCHES),GOOS=linux GOARCH=$(arch) $(RELEASE_BUILD) -o dist/linux_$(arch)/ ./services/cmd/... &&) true

# With several ARCHES, add DOCKER_FLAGS=--push.
images: linux-binaries
	@set -e; for image in crashfeed crashfeed-watcher crashfeed-classifier crashfeed-emitter crashfeed-api; do \
		DOCKER_BUILDKIT=1 docker build -f deploy/Dockerfile --build-arg BINARIES=prebuilt --target $${image#crashfeed-} \
			--platform $$(printf 'linux/%s\n' $(ARCHES) | paste -sd , -) -t $(REGISTRY)/$$image:$(TAG) $(DOCKER_FLAGS) .; \
	done

test-cluster:
	$(if $(CONTEXT),,$(error name a cluster that may be written to: make test-cluster CONTEXT=kind-kind))
	$(WITH) helm kubectl -- $(TEST_INSTALLED) -run '^TestCluster$$' -context '$(CONTEXT)' -registry '$(REGISTRY)' -tag '$(TAG)' \
		-values '$(abspath $(VALUES))' $(if $(BUSYBOX),-busybox '$(BUSYBOX)')

test-compose:
	$(if $(ENGINE),,$(error name a Docker context, from `docker context ls`: make test-compose ENGINE=default))
	$(if $(filter source,$(CRASHFEED_BINARIES)),,$(MAKE) linux-binaries)
	CRASHFEED_BINARIES=$(or $(CRASHFEED_BINARIES),prebuilt) $(TEST_INSTALLED) -run '^TestCompose$$' -engine '$(ENGINE)'
