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

    # Imports point downward only:
    # node, api, then the coordinators and replica, then log and metadata, then the
    # foundations. docs/architecture.md has the whole order. Tests may reach further,
    # to run the real thing.
    depguard:
      rules:
        foundations:
          files: ["**/protocol/**", "**/internal/platform/vfs/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: protocol and vfs are at the bottom of the import graph}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform/vfs
        support:
          files:
            - "${config-path}/internal/security/acl/**"
            - "${config-path}/internal/config/**"
            - "${config-path}/internal/coord/**"
            - "${config-path}/internal/platform/dataclock/**"
            - "${config-path}/log/datadir/**"
            - "${config-path}/internal/platform/lograte/**"
            - "${config-path}/internal/security/quota/**"
            - "${config-path}/broker/monitor/report/**"
            - "${config-path}/internal/platform/simnet/**"
            - "${config-path}/log/datadir/space/**"
            - "${config-path}/internal/platform/fifo/**"
            - "${config-path}/broker/monitor/*.go"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: this package is below log and metadata}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform/fifo
            - github.com/minnow/minnow/internal/platform/vfs
        auth:
          files:
            - "${config-path}/internal/security/auth/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: auth knows a connection and nothing that it asks for}
          allow:
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/security/auth
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/platform/lograte
        log:
          files: ["${config-path}/log/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: log knows one partition on disk and nothing above it}
          allow:
            - github.com/minnow/minnow/log
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/log/datadir
            - github.com/minnow/minnow/internal/platform/vfs
        metadata:
          files: ["${config-path}/metadata/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: metadata imports neither log nor anything above it}
          allow:
            - github.com/minnow/minnow/metadata
            - github.com/minnow/minnow/internal/security/acl
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/coord
            - github.com/minnow/minnow/log/datadir
            - github.com/minnow/minnow/internal/platform/lograte
            - github.com/minnow/minnow/internal/security/quota
            - github.com/minnow/minnow/internal/platform/vfs
        groupcoord:
          files: ["${config-path}/groupcoord/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: a coordinator reaches logs and the other coordinator only through its runtime}
          allow:
            - github.com/minnow/minnow/groupcoord
            - github.com/minnow/minnow/metadata
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/coord
        txn:
          files: ["${config-path}/txn/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: a coordinator reaches logs and the other coordinator only through its runtime}
          allow:
            - github.com/minnow/minnow/txn
            - github.com/minnow/minnow/metadata
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/config
            - github.com/minnow/minnow/internal/coord
        peers:
          files:
            - "${config-path}/internal/testcluster/fault/**"
            - "${config-path}/broker/peer/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow, desc: the faults and the peers are below the handlers and the replicas}
          allow:
            - github.com/minnow/minnow/metadata
            - github.com/minnow/minnow/protocol
            - github.com/minnow/minnow/internal/platform/vfs
        replica:
          files:
            - "${config-path}/broker/replica/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow/groupcoord, desc: replica stands beside the coordinators}
            - {pkg: github.com/minnow/minnow/txn, desc: replica stands beside the coordinators}
        services:
          files:
            - "${config-path}/broker/monitor/doctor/**"
            - "${config-path}/broker/monitor/activity/**"
            - "${config-path}/broker/replica/**"
            - "${config-path}/internal/testcluster/seed/**"
            - "${config-path}/broker/share/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow/broker/api, desc: api is above what its handlers use}
            - {pkg: github.com/minnow/minnow/broker/node, desc: node is above the parts that it wires}
        api:
          files:
            - "${config-path}/broker/api/**"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/minnow/minnow/broker/node, desc: node is above api}
        embeddable:
          files:
            - "${config-path}/broker/**"
            - "${config-path}/minnowtest/**"
            - "${config-path}/internal/testcluster/control/*.go"
            - "${config-path}/internal/testcluster/localcluster/**"
            - "${config-path}/broker/node/*.go"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/twmb/franz-go/pkg/kgo, desc: an embedded broker brings no client into a user's build}
            - {pkg: github.com/minnow/minnow/internal/admin, desc: an embedded broker brings no client into a user's build}
            - {pkg: github.com/minnow/minnow/cmd/minnow/internal/web/httpapi, desc: the command attaches HTTP}
            - {pkg: github.com/minnow/minnow/internal/link/uplink, desc: the command attaches the uplink}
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
