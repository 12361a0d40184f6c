version: "2"

run:
  # go.mod's floor, so that no check asks for newer Go.
  go: "1.25"
  timeout: 40m
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoinits
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
    # Imports run one way. A rule binds the named package, not its subpackages or tests.
    depguard:
      rules:
        leaves:
          list-mode: strict
          files: ["**/providerid/*.go", "**/version/*.go", "**/netconfig/*.go", "**/ipam/*.go", "**/etcdclean/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/providerkit/providerkit/internal/
            - github.com/go-logr/logr
            - golang.org/x/
            - go4.org/netipx
        cloudinit:
          list-mode: strict
          files: ["**/cloudinit/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/providerkit/providerkit/internal/
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/cloudinit/internal/
            - github.com/providerkit/providerkit/netconfig$
            - go.yaml.in/yaml/v3
        instances:
          list-mode: strict
          files: ["**/instances/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/providerkit/providerkit/internal/
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - github.com/providerkit/providerkit/instances/internal/
        # Nothing from the root's internal/, so that an outside driver can do all that ours do.
        vsphere:
          list-mode: strict
          files: ["**/instances/vsphere/*.go", "**/instances/vsphere/internal/**/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/instances/driverkit$
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - github.com/providerkit/providerkit/instances/vsphere/internal/
            - github.com/vmware/govmomi
            - go.yaml.in/yaml/v3
            - gopkg.in/gcfg.v1
        nutanix:
          list-mode: strict
          files: ["**/instances/nutanix/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/instances/driverkit$
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - github.com/hashicorp/go-retryablehttp
        powervs:
          list-mode: strict
          files: ["**/instances/powervs/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/instances/driverkit$
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - github.com/IBM-Cloud/power-go-client
            - github.com/IBM/
            - github.com/go-openapi/
            - gopkg.in/gcfg.v1
        kubevirt:
          list-mode: strict
          files: ["**/instances/kubevirt/*.go", "**/instances/kubevirt/internal/**/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/instances/driverkit$
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - github.com/providerkit/providerkit/instances/kubevirt/internal/
            - k8s.io/api/
            - k8s.io/apimachinery
            - k8s.io/client-go
            - kubevirt.io/api
            - go.yaml.in/yaml/v3
            - gopkg.in/yaml.v2
            - sigs.k8s.io/yaml
        proxmox:
          list-mode: strict
          files: ["**/instances/proxmox/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/instances/driverkit$
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - go.yaml.in/yaml/v3
        driverkit:
          list-mode: strict
          files: ["**/instances/driverkit/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/providerkit/providerkit/internal/
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/netconfig$
            - go.yaml.in/yaml/v3
            - gopkg.in/gcfg.v1
        kubernetes:
          list-mode: strict
          files: ["**/instances/kube/*.go", "**/instances/nodeinit/*.go", "**/instances/ccm/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/providerkit/providerkit/internal/
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - github.com/providerkit/providerkit/instances/kube$
            - k8s.io/
        provision:
          list-mode: strict
          files: ["**/instances/provision/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/providerkit/providerkit/internal/
            - github.com/go-logr/logr
            - golang.org/x/
            - github.com/providerkit/providerkit/instances$
            - github.com/providerkit/providerkit/providerid$
            - github.com/providerkit/providerkit/netconfig$
            - github.com/providerkit/providerkit/version$
            - github.com/providerkit/providerkit/cloudinit$
            - k8s.io/apimachinery
  exclusions:
    presets: [std-error-handling]
    rules:
      # The rules above are for the library, not for what measures and tests it.
      - path: (^|/)(bench|internal/e2e)/
        linters: [depguard]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/providerkit/providerkit]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
