version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        # These record the failure that they return.
        - (*github.com/driftline-dpl/driftline/internal/supervisor.supervisor).fail
        - (*github.com/driftline-dpl/driftline/internal/supervisor.supervisor).blame
        - (*github.com/driftline-dpl/driftline/internal/supervisor.supervisor).failForLateness
    # Imports point down the table in docs/architecture.md, never up.
    depguard:
      rules:
        libraries:
          files: ["**/ccdb/**", "**/gpu/**", "**/outfile/**", "**/internal/port/**", "**/internal/options/**", "**/devices/tpc/*/**", "**/devices/raw/*/**", "!$test"]
          deny:
            - pkg: github.com/driftline-dpl/driftline/dpl
            - pkg: github.com/driftline-dpl/driftline/topology
            - pkg: github.com/driftline-dpl/driftline/internal/supervisor
            - pkg: github.com/driftline-dpl/driftline/internal/worker
        framework:
          files: ["**/dpl/**", "**/topology/**", "**/internal/**", "**/ccdb/**", "**/gpu/**", "**/outfile/**", "!**/devices/**", "!$test"]
          deny:
            - pkg: github.com/driftline-dpl/driftline/devices
        below-app:
          files: ["**/dpl/*.go", "**/topology/**", "**/internal/**", "!$test"]
          deny:
            - pkg: github.com/driftline-dpl/driftline/dpl/app
            - pkg: github.com/driftline-dpl/driftline/dpl/dpltest
        below-engine:
          files: ["**/dpl/*.go", "**/topology/**", "!$test"]
          deny:
            - pkg: github.com/driftline-dpl/driftline/internal/supervisor
            - pkg: github.com/driftline-dpl/driftline/internal/scheduler
            - pkg: github.com/driftline-dpl/driftline/internal/worker
            - pkg: github.com/driftline-dpl/driftline/internal/pool
            - pkg: github.com/driftline-dpl/driftline/internal/bus
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
