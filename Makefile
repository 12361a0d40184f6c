MODULES    := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path './.tools/*' -not -path './hack/*' -not -path '*/testdata/*' | sort))
LINT_TOOLS := hack/tools/golangci-lint.sh hack/tools/mockgen.sh
TEST_TOOLS := $(filter-out $(LINT_TOOLS),$(wildcard hack/tools/*.sh))

export PATH := $(CURDIR)/.tools/bin:$(PATH)

# in_modules runs a command in each Go module, and stops at the first failure.
in_modules = set -e; for m in $(MODULES); do echo "== $$m: $(1)"; (cd $$m && $(1)); done

.PHONY: test lint generate tidy install-check apidiff test-tools lint-tools

test: test-tools
	@$(call in_modules,go test -race -timeout 30m ./...)

lint: lint-tools
	@$(call in_modules,go mod tidy -diff)
	@$(call in_modules,go vet ./...)
	@$(call in_modules,golangci-lint run --config $(CURDIR)/.golangci.yml ./...)
	hack/check-generated.sh

generate: lint-tools
	go generate ./...

tidy:
	@$(call in_modules,go mod tidy)

install-check:
	hack/install-check.sh $(CHECKS)

apidiff:
	hack/apidiff.sh $(BASE)

test-tools:
	@set -e; for t in $(TEST_TOOLS); do $$t; done

lint-tools:
	@set -e; for t in $(LINT_TOOLS); do $$t; done
