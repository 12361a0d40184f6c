MODULES    := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path './.tools/*' -not -path './hack/*' -not -path '*/testdata/*' | sort))
LINT_TOOLS := hack/tools/golangci-lint.sh hack/tools/mockgen.sh
TEST_TOOLS := $(filter-out $(LINT_TOOLS),$(wildcard hack/tools/*.sh))

export PATH := $(CURDIR)/.tools/bin:$(PATH)

# in_modules runs a command in each Go module, and stops at the first failure.
in_modules = set -e; for m in $(MODULES); do echo "== $$m: $(1)"; (cd $$m && $(1)); done

.PHONY: test lint generate tidy bench soak install-check apidiff test-tools lint-tools

test: test-tools
	@$(call in_modules,go test -race -timeout 30m ./...)

lint: lint-tools
	@$(call in_modules,go mod tidy -diff)
	@$(call in_modules,go vet ./...)
	hack/golangci-lint.sh $(filter-out ./bench/peers,$(MODULES))
	hack/golangci-lint.sh ./bench/peers
	hack/check-generated.sh

generate: lint-tools
	go generate ./...

tidy:
	@$(call in_modules,go mod tidy)

# About half an hour, most of it the baselines; BENCHFLAGS=-short leaves the longest out.
bench: test-tools
	cd bench && go test -p 1 -v -count 1 -timeout 0 -bench . -benchtime 1x $(BENCHFLAGS) ./vsphere ./nutanix ./powervs ./kubevirt ./etcdclean
	cd bench && go test -timeout 0 -run '^$$' -bench . -benchtime 3x $(BENCHFLAGS) ./ipam
	cd bench && go test -timeout 0 -run '^$$' -bench . $(BENCHFLAGS) ./cloudinit
	cd bench/peers && go test -timeout 0 -run '^$$' -bench . $(BENCHFLAGS) .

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
