rule_files: [../rules/models.yaml, ../rules/monitor.yaml]
evaluation_interval: 1m
tests:
  - name: a restart is silent, an outage is not
    interval: 1m
    input_series:
      - {series: 'up{job="tidegauge",instance="a"}', values: 1x9 0x3 1x9 0x15 1x10}
    alert_rule_test:
      - {eval_time: 18m, alertname: TidegaugeDown}
      - eval_time: 33m
        alertname: TidegaugeDown
        exp_alerts:
          - exp_labels: {job: tidegauge, instance: a, severity: critical}
            exp_annotations:
              summary: tidegauge is down
              description: Prometheus cannot scrape a, so models are unwatched.
              runbook: docs/runbook.md#tidegaugedown
      - {eval_time: 45m, alertname: TidegaugeDown}

  - name: a crash loop counts as down
    interval: 1m
    input_series:
      - {series: 'up{job="tidegauge",instance="a"}', values: 1x9 0 0 0 1 0 0 0 1 0 0 0 1 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeDown}
      - eval_time: 21m
        alertname: TidegaugeDown
        exp_alerts:
          - exp_labels: {job: tidegauge, instance: a, severity: critical}
            exp_annotations:
              summary: tidegauge is down
              description: Prometheus cannot scrape a, so models are unwatched.
              runbook: docs/runbook.md#tidegaugedown
      - {eval_time: 30m, alertname: TidegaugeDown}

  - name: a target that vanishes counts as down
    interval: 1m
    input_series:
      - {series: 'up{job="tidegauge",instance="a"}', values: 1x9 _x20 1x5}
    alert_rule_test:
      - {eval_time: 12m, alertname: TidegaugeDown}
      - eval_time: 25m
        alertname: TidegaugeDown
        exp_alerts:
          - exp_labels: {job: tidegauge, severity: critical}
            exp_annotations:
              summary: tidegauge is down
              description: Prometheus cannot scrape any daemon, so models are unwatched.
              runbook: docs/runbook.md#tidegaugedown
      - {eval_time: 31m, alertname: TidegaugeDown}

  - name: lag is judged against the rate of reading
    interval: 1m
    input_series:
      - {series: 'tidegauge_predictions_total{instance="a",model="m"}', values: 0+600x100}
      - {series: 'tidegauge_outcomes_total{instance="a",model="m"}', values: 0+0x100}
      - {series: 'tidegauge_duplicates_total{instance="a",model="m"}', values: 0+0x100}
      - {series: 'tidegauge_lag_offsets{instance="a",topic="t",partition="0"}', values: 5000x49 9000x39 0x10}
    alert_rule_test:
      - {eval_time: 49m, alertname: TidegaugeLagging}
      - eval_time: 85m
        alertname: TidegaugeLagging
        exp_alerts:
          - exp_labels: {instance: a, topic: t, severity: warning}
            exp_annotations:
              summary: tidegauge is falling behind
              description: 9k offsets of t are unread, so alerts will be late.
              runbook: docs/runbook.md#tidegaugelagging
      - {eval_time: 91m, alertname: TidegaugeLagging}

  - name: a sender that keeps being refused
    interval: 1m
    input_series:
      - {series: 'tidegauge_http_writes_total{instance="a",code="200"}', values: 0+600x80}
      - {series: 'tidegauge_http_writes_total{instance="a",code="401"}', values: 0x4 3x24 3+60x25 1503x25}
    alert_rule_test:
      - {eval_time: 29m, alertname: TidegaugeWritesRefused}
      - eval_time: 50m
        alertname: TidegaugeWritesRefused
        exp_alerts:
          - exp_labels: {instance: a, code: "401", severity: warning}
            exp_annotations:
              summary: tidegauge is refusing posted events
              description: a keeps answering 401, so a sender may be losing events.
              runbook: docs/runbook.md#tidegaugewritesrefused
      - {eval_time: 70m, alertname: TidegaugeWritesRefused}

  - name: predictions without a weight
    interval: 1m
    input_series:
      - {series: 'tidegauge_predictions_total{instance="a",model="m"}', values: 0+600x160}
      - {series: 'tidegauge_model_info{instance="a",model="m",task="binary",team="ops"}', values: 1x160}
      - {series: 'tidegauge_without_weight_total{instance="a",model="m"}', values: 0+1x59 60+100x59 6060x40}
    alert_rule_test:
      - {eval_time: 59m, alertname: TidegaugeWeightsMissing}
      - eval_time: 110m
        alertname: TidegaugeWeightsMissing
        exp_alerts:
          - exp_labels: {model: m, team: ops, severity: warning}
            exp_annotations:
              summary: "m: predictions without a weight"
              description: Over 1% of the last half hour's predictions had no usable weight, and count as 1.
              runbook: docs/runbook.md#tidegaugeweightsmissing
      - {eval_time: 155m, alertname: TidegaugeWeightsMissing}

  - name: rejects of one model
    interval: 1m
    input_series:
      - {series: 'tidegauge_predictions_total{instance="a",model="m"}', values: 0+600x160}
      - {series: 'tidegauge_outcomes_total{instance="a",model="m"}', values: 0+0x160}
      - {series: 'tidegauge_duplicates_total{instance="a",model="m"}', values: 0+0x160}
      - {series: 'tidegauge_model_info{instance="a",model="m",task="binary",team="ops"}', values: 1x160}
      - {series: 'tidegauge_rejected_total{instance="a",model="m",reason="r"}', values: 0+10x59 600+100x59 6600x40}
    alert_rule_test:
      - {eval_time: 59m, alertname: TidegaugeRejectsHigh}
      - eval_time: 110m
        alertname: TidegaugeRejectsHigh
        exp_alerts:
          - exp_labels: {model: m, team: ops, severity: warning}
            exp_annotations:
              summary: "m: messages rejected"
              description: Over 5% of the last half hour's messages could not be read.
              runbook: docs/runbook.md#tidegaugerejectshigh
      - {eval_time: 155m, alertname: TidegaugeRejectsHigh}

  - name: rejects of no known model
    interval: 1m
    input_series:
      - {series: 'tidegauge_predictions_total{instance="a",model="m"}', values: 0+600x160}
      - {series: 'tidegauge_outcomes_total{instance="a",model="m"}', values: 0+0x160}
      - {series: 'tidegauge_duplicates_total{instance="a",model="m"}', values: 0+0x160}
      - {series: 'tidegauge_rejected_total{instance="a",reason="r"}', values: 0+10x59 600+100x59 6600x40}
    alert_rule_test:
      - {eval_time: 59m, alertname: TidegaugeRejectsHigh}
      - eval_time: 110m
        alertname: TidegaugeRejectsHigh
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "tidegauge: messages rejected"
              description: Over 5% of the last half hour's messages could not be read.
              runbook: docs/runbook.md#tidegaugerejectshigh
      - {eval_time: 155m, alertname: TidegaugeRejectsHigh}

  - name: one dump of labels is rejected whole, after a reload made its topic a shared one
    interval: 1m
    input_series:
      - {series: 'tidegauge_predictions_total{instance="a",model="m"}', values: 0+60x120}
      - {series: 'tidegauge_outcomes_total{instance="a",model="m"}', values: 0+0x120}
      - {series: 'tidegauge_duplicates_total{instance="a",model="m"}', values: 0+0x120}
      - {series: 'tidegauge_rejected_total{instance="a",reason="missing_model"}', values: 0x59 2886x60}
    alert_rule_test:
      - {eval_time: 59m, alertname: TidegaugeRejectsHigh}
      - eval_time: 80m
        alertname: TidegaugeRejectsHigh
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "tidegauge: messages rejected"
              description: Over 5% of the last half hour's messages could not be read.
              runbook: docs/runbook.md#tidegaugerejectshigh
      - {eval_time: 95m, alertname: TidegaugeRejectsHigh}

  - name: a restart keeps the state, and a lost volume does not
    interval: 1m
    input_series:
      - {series: 'tidegauge_state_created_timestamp_seconds{instance="a"}', values: 5x69 _x5 5x4 _x5 5400x80}
    alert_rule_test:
      - {eval_time: 78m, alertname: TidegaugeStateRebuilt}
      - eval_time: 90m
        alertname: TidegaugeStateRebuilt
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: tidegauge lost its state
              description: a started from nothing, and can rebuild only what Kafka retains.
              runbook: docs/runbook.md#tidegaugestaterebuilt
      - {eval_time: 155m, alertname: TidegaugeStateRebuilt}

  - name: input lost while running
    interval: 1m
    input_series:
      - {series: 'tidegauge_data_losses_total{instance="a",topic="t",reason="retention"}', values: 0x9 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeInputLost}
      - eval_time: 10m
        alertname: TidegaugeInputLost
        exp_alerts:
          - exp_labels: {topic: t, reason: retention, severity: critical}
            exp_annotations:
              summary: tidegauge lost input
              description: Records of t were gone before they were read (retention).
              runbook: docs/runbook.md#tidegaugeinputlost
      - {eval_time: 75m, alertname: TidegaugeInputLost}

  - name: input lost during a long stop
    interval: 1m
    input_series:
      - {series: 'tidegauge_data_losses_total{instance="a",topic="t",reason="retention"}', values: 0x9 _x120 1x80}
    alert_rule_test:
      - {eval_time: 129m, alertname: TidegaugeInputLost}
      - eval_time: 130m
        alertname: TidegaugeInputLost
        exp_alerts:
          - exp_labels: {topic: t, reason: retention, severity: critical}
            exp_annotations:
              summary: tidegauge lost input
              description: Records of t were gone before they were read (retention).
              runbook: docs/runbook.md#tidegaugeinputlost
      - {eval_time: 195m, alertname: TidegaugeInputLost}

  - name: a short break from the broker is silent, and a failed scrape hides nothing
    interval: 1m
    input_series:
      - {series: 'tidegauge_broker_connected{instance="a"}', values: 1x4 0x4 1x4 0x7 stale 0x7 1x5}
    alert_rule_test:
      - {eval_time: 14m, alertname: TidegaugeBrokerUnreachable}
      - eval_time: 26m
        alertname: TidegaugeBrokerUnreachable
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: tidegauge cannot reach Kafka
              description: a reads nothing until the broker is back.
              runbook: docs/runbook.md#tidegaugebrokerunreachable
      - {eval_time: 33m, alertname: TidegaugeBrokerUnreachable}

  - name: the registry is unreachable
    interval: 1m
    input_series:
      - {series: 'tidegauge_registry_connected{instance="a"}', values: 1x4 0x4 1x4 0x7 stale 0x7 1x5}
    alert_rule_test:
      - {eval_time: 14m, alertname: TidegaugeRegistryUnreachable}
      - eval_time: 26m
        alertname: TidegaugeRegistryUnreachable
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: tidegauge cannot reach the schema registry
              description: a has paused until it can fetch a schema.
              runbook: docs/runbook.md#tidegaugeregistryunreachable
      - {eval_time: 33m, alertname: TidegaugeRegistryUnreachable}

  - name: a Spark job stops and starts again
    interval: 1m
    input_series:
      - {series: 'tidegauge_model_info{instance="a",model="m"}', values: 1x60}
      - {series: 'tidegauge_spark_last_batch_timestamp_seconds{instance="a",model="m"}', values: 0+60x9 600x29 2400+60x20}
    alert_rule_test:
      - {eval_time: 29m, alertname: TidegaugeSparkSilent}
      - eval_time: 33m
        alertname: TidegaugeSparkSilent
        exp_alerts:
          - exp_labels: {model: m, severity: critical}
            exp_annotations:
              summary: "m: no summaries from Spark"
              description: The job has sent nothing for twenty minutes, so the model is unwatched.
              runbook: docs/runbook.md#tidegaugesparksilent
      - {eval_time: 42m, alertname: TidegaugeSparkSilent}

  - name: one Spark job falls behind, and another is only busy
    interval: 1m
    input_series:
      - {series: 'tidegauge_model_info{instance="a",model="m"}', values: 1x60}
      - {series: 'tidegauge_predictions_total{instance="a",model="m"}', values: 0+6000x60}
      - {series: 'tidegauge_outcomes_total{instance="a",model="m"}', values: 0+6000x60}
      - {series: 'tidegauge_spark_lag_offsets{instance="a",model="m"}', values: 200000x49 0x10}
      - {series: 'tidegauge_model_info{instance="a",model="busy"}', values: 1x60}
      - {series: 'tidegauge_predictions_total{instance="a",model="busy"}', values: 0+60000x60}
      - {series: 'tidegauge_outcomes_total{instance="a",model="busy"}', values: 0+60000x60}
      - {series: 'tidegauge_spark_lag_offsets{instance="a",model="busy"}', values: 200000x60}
    alert_rule_test:
      - {eval_time: 29m, alertname: TidegaugeSparkLagging}
      - eval_time: 45m
        alertname: TidegaugeSparkLagging
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: "m: Spark is falling behind"
              description: The job has over ten minutes of reading left, so alerts will be late.
              runbook: docs/runbook.md#tidegaugesparklagging
      - {eval_time: 52m, alertname: TidegaugeSparkLagging}

  - name: a topic is missing
    interval: 1m
    input_series:
      - {series: 'tidegauge_topic_missing{instance="a",topic="t"}', values: 1x19 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeTopicMissing}
      - eval_time: 15m
        alertname: TidegaugeTopicMissing
        exp_alerts:
          - exp_labels: {instance: a, topic: t, severity: critical}
            exp_annotations:
              summary: tidegauge cannot find a topic
              description: t does not exist, or may not be read.
              runbook: docs/runbook.md#tidegaugetopicmissing
      - {eval_time: 26m, alertname: TidegaugeTopicMissing}

  - name: commits stall
    interval: 1m
    input_series:
      - {series: 'tidegauge_last_commit_timestamp_seconds{instance="a"}', values: 0+60x19 1200x19 2400+60x5}
    alert_rule_test:
      - {eval_time: 29m, alertname: TidegaugeCommitsStalled}
      - eval_time: 38m
        alertname: TidegaugeCommitsStalled
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: tidegauge is not saving its state
              description: a last committed 18m 0s ago.
              runbook: docs/runbook.md#tidegaugecommitsstalled
      - {eval_time: 41m, alertname: TidegaugeCommitsStalled}

  - name: output that drains is silent
    interval: 1m
    input_series:
      - {series: 'tidegauge_output_backlog_messages{instance="a"}', values: 5x19 0 5x39 0x5}
    alert_rule_test:
      - {eval_time: 40m, alertname: TidegaugeOutputBacklog}
      - eval_time: 55m
        alertname: TidegaugeOutputBacklog
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: tidegauge cannot deliver its output
              description: 5 messages are waiting for an output topic.
              runbook: docs/runbook.md#tidegaugeoutputbacklog
      - {eval_time: 62m, alertname: TidegaugeOutputBacklog}

  - name: output is dropped
    interval: 1m
    input_series:
      - {series: 'tidegauge_output_dropped_total{instance="a"}', values: 3x9 8x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeOutputDropped}
      - eval_time: 10m
        alertname: TidegaugeOutputDropped
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: tidegauge dropped output
              description: The output backlog of a overflowed in the last hour.
              runbook: docs/runbook.md#tidegaugeoutputdropped
      - {eval_time: 75m, alertname: TidegaugeOutputDropped}

  - name: a reload is refused
    interval: 1m
    input_series:
      - {series: 'tidegauge_config_last_reload_successful{instance="a"}', values: 1x4 0x4 1x4 0x7 stale 0x7 1x5}
    alert_rule_test:
      - {eval_time: 14m, alertname: TidegaugeConfigReloadFailed}
      - eval_time: 26m
        alertname: TidegaugeConfigReloadFailed
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: tidegauge refused a new config
              description: a runs on its old config, and a restart may fail.
              runbook: docs/runbook.md#tidegaugeconfigreloadfailed
      - {eval_time: 33m, alertname: TidegaugeConfigReloadFailed}

  - name: series are dropped
    interval: 1m
    input_series:
      - {series: 'tidegauge_series_dropped{instance="a"}', values: 0x39 120x39 0x5}
    alert_rule_test:
      - {eval_time: 39m, alertname: TidegaugeSeriesDropped}
      - eval_time: 75m
        alertname: TidegaugeSeriesDropped
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: tidegauge is over max_series
              description: 120 series are left out of /metrics.
              runbook: docs/runbook.md#tidegaugeseriesdropped
      - {eval_time: 81m, alertname: TidegaugeSeriesDropped}

  - name: a scorer spends its budget
    interval: 1m
    input_series:
      - {series: 'tidegauge_scorer_budget_spent{model="m", scorer="s"}', values: 0x9 1x9 0x5}
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeScorerBudgetSpent}
      - eval_time: 15m
        alertname: TidegaugeScorerBudgetSpent
        exp_alerts:
          - exp_labels: {model: m, scorer: s, severity: warning}
            exp_annotations:
              summary: "m: a scorer has spent its budget"
              description: s grades nothing more until midnight UTC.
              runbook: docs/runbook.md#tidegaugescorerbudgetspent
      - {eval_time: 22m, alertname: TidegaugeScorerBudgetSpent}

  - name: a scorer fails for an hour
    interval: 1m
    input_series:
      - {series: 'tidegauge_scorer_cases_total{model="m", scorer="s", state="scored"}', values: 0+9x60 540x59 540+9x60}
      - {series: 'tidegauge_scorer_cases_total{model="m", scorer="s", state="failed"}', values: 0+1x60 70+10x59 660x60}
    alert_rule_test:
      - {eval_time: 60m, alertname: TidegaugeScorerFailing}
      - eval_time: 120m
        alertname: TidegaugeScorerFailing
        exp_alerts:
          - exp_labels: {model: m, scorer: s, severity: warning}
            exp_annotations:
              summary: "m: a scorer is failing"
              description: s failed on more cases than it scored in the last hour.
              runbook: docs/runbook.md#tidegaugescorerfailing
      - {eval_time: 170m, alertname: TidegaugeScorerFailing}
