version: "2"

run:
  build-tags: [e2e, chaos, installed, upgrade]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - fatcontext
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        pkg:
          files: ["**/pkg/**", "**/examples/**"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services, desc: the public API stands without the services}
        subscribers:
          files: ["**/pkg/event/**", "**/pkg/client/**"]
          deny:
            - {pkg: k8s.io, desc: a subscriber needs no Kubernetes}
            - {pkg: sigs.k8s.io, desc: a subscriber needs no Kubernetes}
            - {pkg: github.com/redis, desc: a subscriber needs no Redis}
        watcher:
          files: ["**/services/**", "!**/services/cmd/**", "!**/services/watcher/**"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/watcher, desc: only services/cmd imports a service}
        classifier:
          files: ["**/services/**", "!**/services/cmd/**", "!**/services/classifier/**"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/classifier, desc: only services/cmd imports a service}
        emitter:
          files: ["**/services/**", "!**/services/cmd/**", "!**/services/emitter/**"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/emitter, desc: only services/cmd imports a service}
        api:
          files: ["**/services/**", "!**/services/cmd/**", "!**/services/api/**"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/api, desc: only services/cmd imports a service}
        handlers:
          files: ["**/services/api/internal/server/**"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/internal/store, desc: a handler gets its data from the caller's view}
            - {pkg: github.com/crashfeed/crashfeed/services/internal/bus, desc: a handler gets its data from the caller's view}
            - {pkg: github.com/nats-io, desc: a handler gets its data from the caller's view}
        engine:
          files: ["**/services/classifier/internal/**", "!**/internal/worker/**", "!**/internal/story/**", "!$test"]
          deny:
            - {pkg: os, desc: the engine does no I/O}
            - {pkg: net$, desc: the engine does no I/O}
            - {pkg: net/http, desc: the engine does no I/O}
            - {pkg: log, desc: the engine does no I/O}
            - {pkg: syscall, desc: the engine does no I/O}
            - {pkg: math/rand, desc: the same input gives the same events}
            - {pkg: crypto/rand, desc: the same input gives the same events}
            - {pkg: github.com/nats-io, desc: the engine does no I/O}
            - {pkg: github.com/redis, desc: the engine does no I/O}
            - {pkg: go.etcd.io, desc: the engine does no I/O}
            - {pkg: k8s.io/client-go, desc: the engine does no I/O}
            - {pkg: k8s.io/api/, desc: even one constant of it links all its types into the classifier}
            - {pkg: github.com/crashfeed/crashfeed/services/internal/bus, desc: the engine does no I/O}
            - {pkg: github.com/crashfeed/crashfeed/services/internal/store, desc: the engine does no I/O}
        incident:
          files: ["**/classifier/internal/incident/**", "!$test"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/state, desc: an incident is told what it needs}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/detect, desc: an incident is told what it needs}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/explain, desc: an incident is told what it needs}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/engine, desc: an incident is told what it needs}
        state:
          files: ["**/classifier/internal/state/**", "!$test"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/detect, desc: records judge and word nothing}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/explain, desc: records judge and word nothing}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/engine, desc: records judge and word nothing}
        detect:
          files: ["**/classifier/internal/detect/**", "!$test"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/explain, desc: a rule returns facts}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/engine, desc: a rule returns facts}
        diagnose:
          files: ["**/classifier/internal/diagnose/**", "!$test"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal, desc: "a diagnosis sees one failure's facts, and nothing else"}
        explain:
          files: ["**/classifier/internal/explain/**", "!$test"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/engine, desc: words come from findings alone}
        worker:
          files: ["**/classifier/internal/worker/**", "!$test"]
          deny:
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/state, desc: the worker knows only the engine}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/detect, desc: the worker knows only the engine}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/explain, desc: the worker knows only the engine}
            - {pkg: github.com/crashfeed/crashfeed/services/classifier/internal/incident, desc: the worker knows only the engine}
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$', msg: the engine takes its time from the stream}
        - {pattern: '\.(HoldUntil|WellSince)$', msg: only package incident changes a phase}
        - {pattern: '\.(WakePod|WakeWorkload)$', msg: a rule returns its deadline}
    misspell:
      ignore-rules: [cancelled, cancelling, mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [comments, std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: services/classifier/internal/}
      - {linters: [forbidigo], path: services/classifier/internal/(worker|story)/}
      - {linters: [forbidigo], path: services/classifier/internal/incident/, text: changes a phase}
      - {linters: [forbidigo], path: services/classifier/internal/(engine|state)/, text: returns its deadline}
      - {linters: [forbidigo], path: _test\.go}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
