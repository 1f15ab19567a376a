# The config of compose.http.yaml. For your own models, replace `include` with `models`.
kafka: null
server:
  accept_events: true
  tokens:
    - {secret: {env: TIDEGAUGE_TOKEN}, can: [write]}
include: [/var/lib/tidegauge/demo/config.yaml]
