# `make build` and `make test` need only Go. CONTRIBUTING.md says what the other targets need.

GO ?= go
GOLANGCI_LINT ?= golangci-lint
# The linter's cache holds absolute paths, so two checkouts must not share one.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
# Further flags for go test, such as -race or -run=Name.
TESTFLAGS ?=
# How long `make fuzz` spends on each target.
FUZZTIME ?= 5m
# What `make dist` builds for, such as linux/arm64. Empty is every platform.
PLATFORMS ?=

.PHONY: build dist test conformance soak fuzz bench lint lint-console cross

build:
	CGO_ENABLED=0 $(GO) build -o minnow ./cmd/minnow

dist:
	deploy/dist dist $(PLATFORMS)

# The synctests tag makes franz-go, which the tests use as a client, work on testing/synctest's fake clock.
test:
	$(GO) test -tags synctests $(TESTFLAGS) ./...

# -count=1, since go test cannot see that these tests depend on the minnow binary.
# -p=2, so that one package works while another waits; each starts many processes.
conformance:
	$(GO) -C integration test -tags synctests -count=1 -p=2 -timeout=20m $(TESTFLAGS) ./...

# -p=1, since some of these tests judge by the clock.
soak: cross fuzz
	$(GO) test -tags synctests,soak -count=1 -timeout=3h $(TESTFLAGS) ./...
	$(GO) -C integration test -tags synctests,soak -count=1 -p=1 -timeout=3h $(TESTFLAGS) ./...

# go test fuzzes one target of one package at a time.
fuzz:
	@set -e; packages=$$($(GO) list ./...); for package in $$packages; do \
		targets=$$($(GO) test -tags synctests,soak -list '^Fuzz' $$package); \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			$(GO) test -tags synctests,soak -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$package; \
		done; \
	done

# Takes two quiet cores about half an hour. BENCHFLAGS=-h lists the ways to run less.
bench:
	$(GO) -C integration run ./bench $(BENCHFLAGS)

lint: lint-console
	$(GO) vet -tags synctests,soak ./...
	$(GO) -C integration vet -tags synctests,soak ./...
	$(GOLANGCI_LINT) run --build-tags synctests,soak ./...
	cd integration && $(GOLANGCI_LINT) run --build-tags synctests,soak ./...

# Checks the JSDoc types of the console and of its tests, against types made from the OpenAPI file.
lint-console: .cache/console/package.json
	node cmd/minnow/internal/web/console/api-types.js <cmd/minnow/internal/web/httpapi/openapi.json >.cache/console/api.d.ts
	.cache/console/node_modules/.bin/tsc -p cmd/minnow/internal/web/console
	.cache/console/node_modules/.bin/tsc -p integration/console

.cache/console/package.json: integration/harness/pins/package.json
	mkdir -p $(@D)
	cp $< $@
	cd $(@D) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund || { rm package.json; exit 1; }

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 $(GO) build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 $(GO) build ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm $(GO) build ./...
