# The health of the daemon itself. Gauges are read through last_over_time, so that a failed scrape
# neither resolves an alert nor restarts its wait. These rules need models.yaml.
groups:
  - name: tidegauge-monitor
    rules:
      - record: tidegauge:events_read:rate15m
        expr: |
          sum without (model, topic) (
            rate(tidegauge_predictions_total[15m]) + rate(tidegauge_outcomes_total[15m])
            + rate(tidegauge_duplicates_total[15m])
            or rate(tidegauge_ignored_total[15m])
          )

      - record: tidegauge:rejected:increase30m
        expr: sum without (reason) (increase(tidegauge_rejected_total[30m]))

      - record: tidegauge:data_losses:held
        expr: max without (instance, pod) (last_over_time(tidegauge_data_losses_total[1d]))

      # The average also catches a crash loop, in which some scrapes succeed.
      - alert: TidegaugeDown
        expr: avg_over_time(up{job="tidegauge"}[5m]) < 0.5 or absent_over_time(up{job="tidegauge"}[5m])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: tidegauge is down
          description: Prometheus cannot scrape {{ or $labels.instance "any daemon" }}, so models are unwatched.
          runbook: docs/runbook.md#tidegaugedown

      # More than ten minutes of reading at the present rate.
      - alert: TidegaugeLagging
        expr: |
          sum without (partition) (last_over_time(tidegauge_lag_offsets[5m])) > 1000
          > ignoring (topic) group_left () 600 * tidegauge:events_read:rate15m
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: tidegauge is falling behind
          description: "{{ $value | humanize }} offsets of {{ $labels.topic }} are unread, so alerts will be late."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugelagging

      # At least 20 messages and one in twenty. Those of no known model are set against all traffic.
      - alert: TidegaugeWeightsMissing
        expr: |
          tidegauge:model_info:held and on (job, model) (
            increase(tidegauge_without_weight_total[30m]) >= 20 > increase(tidegauge_predictions_total[30m]) / 100
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.model }}: predictions without a weight'
          description: Over 1% of the last half hour's predictions had no usable weight, and count as 1.
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugeweightsmissing

      - alert: TidegaugeRejectsHigh
        expr: |
          tidegauge:model_info:held and on (job, model) (
            tidegauge:rejected:increase30m >= 20
            > (increase(tidegauge_predictions_total[30m]) + increase(tidegauge_outcomes_total[30m])) / 19
          )
          or tidegauge:rejected:increase30m{model=""} >= 20 > 1800 * tidegauge:events_read:rate15m / 19
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.model "tidegauge" }}: messages rejected'
          description: Over 5% of the last half hour's messages could not be read.
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugerejectshigh

      # A client sends about once a second, so one that is always refused passes this at once.
      - alert: TidegaugeWritesRefused
        expr: increase(tidegauge_http_writes_total{code=~"4.."}[10m]) >= 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: tidegauge is refusing posted events
          description: "{{ $labels.instance }} keeps answering {{ $labels.code }}, so a sender may be losing events."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugewritesrefused

      - record: tidegauge:state_created:held
        expr: max without (pod) (last_over_time(tidegauge_state_created_timestamp_seconds[1d]))

      # The daemon cannot tell a lost volume from a first start, but Prometheus remembers.
      - alert: TidegaugeStateRebuilt
        expr: tidegauge:state_created:held > tidegauge:state_created:held offset 1h
        labels:
          severity: warning
        annotations:
          summary: tidegauge lost its state
          description: "{{ $labels.instance }} started from nothing, and can rebuild only what Kafka retains."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugestaterebuilt

      # Loss is usually found on starting after a long stop, which leaves increase() no earlier sample.
      - alert: TidegaugeInputLost
        expr: |
          tidegauge:data_losses:held > (tidegauge:data_losses:held offset 1h or 0 * tidegauge:data_losses:held)
          or max without (instance, pod) (increase(tidegauge_data_losses_total[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: tidegauge lost input
          description: Records of {{ $labels.topic }} were gone before they were read ({{ $labels.reason }}).
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugeinputlost

      - alert: TidegaugeBrokerUnreachable
        expr: last_over_time(tidegauge_broker_connected[5m]) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: tidegauge cannot reach Kafka
          description: "{{ $labels.instance }} reads nothing until the broker is back."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugebrokerunreachable

      - alert: TidegaugeRegistryUnreachable
        expr: last_over_time(tidegauge_registry_connected[5m]) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: tidegauge cannot reach the schema registry
          description: "{{ $labels.instance }} has paused until it can fetch a schema."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugeregistryunreachable

      # The job sends a batch even when its topics are silent.
      - alert: TidegaugeSparkSilent
        expr: |
          tidegauge:model_info:held
          and on (job, model) time() - last_over_time(tidegauge_spark_last_batch_timestamp_seconds[5m]) > 600
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model }}: no summaries from Spark"
          description: The job has sent nothing for twenty minutes, so the model is unwatched.
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugesparksilent

      - alert: TidegaugeSparkLagging
        expr: |
          tidegauge:model_info:held and on (job, model) (
            last_over_time(tidegauge_spark_lag_offsets[5m]) > 1000
            > 600 * (rate(tidegauge_predictions_total[15m]) + rate(tidegauge_outcomes_total[15m]))
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }}: Spark is falling behind"
          description: The job has over ten minutes of reading left, so alerts will be late.
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugesparklagging

      - alert: TidegaugeTopicMissing
        expr: last_over_time(tidegauge_topic_missing[5m]) == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: tidegauge cannot find a topic
          description: "{{ $labels.topic }} does not exist, or may not be read."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugetopicmissing

      - alert: TidegaugeCommitsStalled
        expr: time() - last_over_time(tidegauge_last_commit_timestamp_seconds[5m]) > 600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: tidegauge is not saving its state
          description: "{{ $labels.instance }} last committed {{ $value | humanizeDuration }} ago."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugecommitsstalled

      - alert: TidegaugeOutputBacklog
        expr: last_over_time(tidegauge_output_backlog_messages[5m]) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: tidegauge cannot deliver its output
          description: "{{ $value | humanize }} messages are waiting for an output topic."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugeoutputbacklog

      - alert: TidegaugeOutputDropped
        expr: increase(tidegauge_output_dropped_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: tidegauge dropped output
          description: The output backlog of {{ $labels.instance }} overflowed in the last hour.
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugeoutputdropped

      - alert: TidegaugeConfigReloadFailed
        expr: last_over_time(tidegauge_config_last_reload_successful[5m]) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: tidegauge refused a new config
          description: "{{ $labels.instance }} runs on its old config, and a restart may fail."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugeconfigreloadfailed

      - alert: TidegaugeSeriesDropped
        expr: last_over_time(tidegauge_series_dropped[5m]) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: tidegauge is over max_series
          description: "{{ $value | humanize }} series are left out of /metrics."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugeseriesdropped

      - alert: TidegaugeScorerBudgetSpent
        expr: last_over_time(tidegauge_scorer_budget_spent[5m]) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }}: a scorer has spent its budget"
          description: "{{ $labels.scorer }} grades nothing more until midnight UTC."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugescorerbudgetspent

      - alert: TidegaugeScorerFailing
        expr: |
          (increase(tidegauge_scorer_cases_total{state="failed"}[1h]) > 3)
            > ignoring (state) increase(tidegauge_scorer_cases_total{state="scored"}[1h])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }}: a scorer is failing"
          description: "{{ $labels.scorer }} failed on more cases than it scored in the last hour."
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugescorerfailing
