MODULES    := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path './.tools/*' -not -path './hack/*' -not -path '*/testdata/*' | sort))
LINT_TOOLS := hack/tools/golangci-lint.sh hack/tools/mockgen.sh
TEST_TOOLS := $(filter-out $(LINT_TOOLS),$(wildcard hack/tools/*.sh))

export PATH := $(CURDIR)/.tools/bin:$(PATH)

# go.mod asks for the lowest versions. This workspace lifts every module but bench/peers to current ones.
CURRENT := GOWORK=$(CURDIR)/hack/current/go.work
TESTED  := ./... ./internal/e2e/... ./examples/machinecontroller/...
# The packages that hold the library's locks and goroutines, and need no second build of Kubernetes.
RACED   := ./instances ./instances/instancestest ./ipam ./etcdclean ./version

# in_modules runs a command in each Go module, and stops at the first failure.
in_modules = set -e; for m in $(MODULES); do echo "== $$m: $(1)"; (cd $$m && GOWORK=off $(1)); done

.PHONY: test test-short test-slow build image lint generate tidy bench soak install-check apidiff test-tools lint-tools

# The tests of real servers mostly wait, so more packages run at once than there are cores.
test: test-tools
	$(CURRENT) go test -vet=off -p 4 -timeout 30m $(TESTED)
	$(CURRENT) go test -vet=off -race -short $(RACED)

test-short:
	GOWORK=off go test -vet=off -short ./...

test-slow: test-tools
	hack/tools/slow/qemu.sh
	$(CURRENT) PROVIDERKIT_SLOW=1 go test -race -timeout 2h $(TESTED)
	$(CURRENT) go test -timeout 1h ./bench/...
	cd bench/peers && GOWORK=off go test ./...

build:
	$(CURRENT) CGO_ENABLED=0 go build -trimpath -o bin/ ./examples/ccm ./examples/doctor ./examples/bootdata ./examples/machinecontroller

image:
	hack/image.sh bin/ccm.oci.tar $(VERSION)

lint: lint-tools
	@$(call in_modules,go mod tidy -diff)
	$(CURRENT) go vet $(TESTED) ./bench/...
	$(CURRENT) hack/golangci-lint.sh $(TESTED) ./bench/...
	cd bench/peers && GOWORK=off go vet ./... && GOWORK=off ../../hack/golangci-lint.sh ./...
	$(CURRENT) hack/check-generated.sh

generate: lint-tools
	$(CURRENT) go generate ./...
	hack/tools/helm.sh
	hack/manifest.sh >examples/ccm/manifest.yaml

tidy:
	@$(call in_modules,go mod tidy)

# About half an hour, most of it the baselines; BENCHFLAGS=-short leaves the longest out.
bench soak: export GOWORK := $(CURDIR)/hack/current/go.work
bench: test-tools
	cd bench && go test -p 1 -v -count 1 -timeout 0 -bench . -benchtime 1x $(BENCHFLAGS) ./inventory ./vsphere ./nutanix ./powervs ./proxmox ./kubevirt ./loadbalancer ./etcdclean
	cd bench && go test -timeout 0 -run '^$$' -bench Reserve -benchtime 3x $(BENCHFLAGS) ./ipam
	cd bench && go test -timeout 0 -run '^$$' -bench Whole16 -benchtime 1x $(BENCHFLAGS) ./ipam
	cd bench && go test -timeout 0 -run '^$$' -bench . $(BENCHFLAGS) ./cloudinit
	cd bench/peers && GOWORK=off go test -timeout 0 -run '^$$' -bench . $(BENCHFLAGS) .

SOAK ?= 10m
soak:
	cd bench && go test -c -o ../bin/soak.test ./soak
	ulimit -d 2097152 && bin/soak.test -test.v -test.run Limit -soak $(SOAK)
	bin/soak.test -test.v -test.run Soak -test.timeout 1h -soak $(SOAK) $(SOAKFLAGS)

install-check:
	hack/install-check.sh $(CHECKS)

apidiff:
	hack/apidiff.sh $(BASE)

test-tools:
	@set -e; for t in $(TEST_TOOLS); do $$t; done

lint-tools:
	@set -e; for t in $(LINT_TOOLS); do $$t; done
