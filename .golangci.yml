version: "2"

run:
  build-tags: [soak]
  allow-parallel-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/minnow/minnow]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print|println)$
          msg: write to a logger or to a writer that was passed in
        - pattern: ^os\.Exit$
          msg: only a command exits
        - pattern: ^testing\.(T|B|F|TB)\.Skip(f|Now)?$
          msg: a test that cannot run must fail, or sit behind a build tag
    gocognit:
      min-complexity: 30
    gocritic:
      disabled-checks: [ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
    sloglint:
      no-global: all
      static-msg: false

    # Imports point downward only, in the order of docs/architecture.md. Tests may reach further, to run the real thing.
    depguard:
      rules:
        foundations:
          files:
            - "${config-path}/protocol/**"
            - "${config-path}/internal/platform/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: protocol and platform are at the bottom of the import graph}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform
        support:
          files:
            - "${config-path}/internal/config/**"
            - "${config-path}/internal/coord/**"
            - "${config-path}/internal/security/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: this package is below log and metadata}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/coord
            - github.com/minnow/minnow/internal/security
        log:
          files:
            - "${config-path}/log/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: log knows the files on disk and nothing above them}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/log
        metadata:
          files:
            - "${config-path}/metadata/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: metadata imports neither log nor anything above it}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/coord
            - github.com/minnow/minnow/internal/security
            - github.com/minnow/minnow/metadata
        groupcoord:
          files:
            - "${config-path}/groupcoord/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: a coordinator reaches logs and the other coordinator only through its runtime}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/coord
            - github.com/minnow/minnow/metadata
            - github.com/minnow/minnow/groupcoord
        txn:
          files:
            - "${config-path}/txn/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: a coordinator reaches logs and the other coordinator only through its runtime}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/coord
            - github.com/minnow/minnow/metadata
            - github.com/minnow/minnow/txn
        replica:
          files:
            - "${config-path}/broker/replica/**"
            - "${config-path}/broker/peer/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow/groupcoord, desc: replica is beside the coordinators}
            - {pkg: github.com/minnow/minnow/txn, desc: replica is beside the coordinators}
        services:
          files:
            - "${config-path}/broker/monitor/**"
            - "${config-path}/broker/peer/**"
            - "${config-path}/broker/replica/**"
            - "${config-path}/broker/routing/**"
            - "${config-path}/broker/share/**"
            - "${config-path}/internal/testcluster/fault/**"
            - "${config-path}/internal/testcluster/seed/**"
            - "!**/monitortest/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow/broker/api, desc: api is above what its handlers use}
            - {pkg: github.com/minnow/minnow/broker/network, desc: network is above api}
            - {pkg: github.com/minnow/minnow/broker/node, desc: node is above the parts that it wires}
        api:
          files:
            - "${config-path}/broker/api/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow/broker/network, desc: network is above api}
            - {pkg: github.com/minnow/minnow/broker/node, desc: node is above api}
        embeddable:
          files:
            - "${config-path}/broker/**"
            - "${config-path}/minnowtest/*.go"
            - "${config-path}/internal/testcluster/**"
            - "!**/monitortest/**"
            - "!**/nodetest/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/twmb/franz-go/pkg/kgo, desc: an embedded broker brings no client into a user's build}
            - {pkg: github.com/minnow/minnow/internal/admin, desc: an embedded broker brings no client into a user's build}
            - {pkg: github.com/minnow/minnow/internal/link, desc: the command attaches the uplink}
            - {pkg: github.com/minnow/minnow/internal/registry, desc: the command attaches the schema registry}
        helpers:
          files:
            - "$all"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow/internal/coord/coordtest, desc: only tests use it}
            - {pkg: github.com/minnow/minnow/broker/node/nodetest, desc: only tests use it}
            - {pkg: github.com/minnow/minnow/broker/monitor/monitortest, desc: only tests use it}

  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^|/)(cmd|integration)/
        linters: [forbidigo]
        text: os\.Exit|fmt\.Print
      # A test's scenario reads best in one piece.
      - path: _test\.go$
        linters: [gocognit]
      - path: _test\.go$
        linters: [modernize]
        text: stringsbuilder
