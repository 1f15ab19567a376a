rule_files: [../rules/models.yaml]
evaluation_interval: 1m
tests:
  - name: a cause fires with its sentence, start and the model's labels, then resolves
    interval: 1m
    input_series:
      - {series: &info 'tidegauge_model_info{job="tidegauge",instance="a",model="m",task="binary",team="ops"}', values: 1x30}
      - series: &drift >-
          tidegauge_alert_cause_start_timestamp_seconds{job="tidegauge",instance="a",model="m",team="ops",
          alert="input_drift",severity="warning",column="x",summary="x rose"}
        values: _x10 7200.5x9 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeModelAlert}
      - eval_time: 10m
        alertname: TidegaugeModelAlert
        exp_alerts: &firing
          - exp_labels:
              {job: tidegauge, model: m, team: ops, alert: input_drift, severity: warning, column: x, summary: x rose}
            exp_annotations:
              summary: "m: input_drift"
              description: x rose (since 1970-01-01 02:00:00 +0000 UTC)
              root_cause: ""
              incident: ""
              runbook: docs/runbook.md#input_drift
      - {eval_time: 20m, alertname: TidegaugeModelAlert}

  - name: slow decay is a warning with its own runbook entry
    interval: 1m
    input_series:
      - {series: *info, values: 1x30}
      - series: >-
          tidegauge_alert_cause_start_timestamp_seconds{job="tidegauge",instance="a",model="m",
          alert="performance_trend",severity="warning",column="loss",summary="loss rose"}
        values: _x10 0x9 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeModelAlert}
      - eval_time: 10m
        alertname: TidegaugeModelAlert
        exp_alerts:
          - exp_labels:
              {job: tidegauge, model: m, alert: performance_trend, severity: warning, column: loss, summary: loss rose}
            exp_annotations:
              summary: "m: performance_trend"
              description: loss rose (since 1970-01-01 00:00:00 +0000 UTC)
              root_cause: ""
              incident: ""
              runbook: docs/runbook.md#performance_trend
      - {eval_time: 20m, alertname: TidegaugeModelAlert}

  - name: an outage and a move to another address change nothing
    interval: 1m
    input_series:
      - {series: *info, values: 1x9 stale}
      - {series: *drift, values: 7200x9 stale}
      - {series: 'tidegauge_model_info{job="tidegauge",instance="b",model="m",task="binary",team="ops"}', values: _x90 1x20}
      - series: >-
          tidegauge_alert_cause_start_timestamp_seconds{job="tidegauge",instance="b",model="m",team="ops",
          alert="input_drift",severity="warning",column="x",summary="x rose"}
        values: _x90 7200x9 stale
    alert_rule_test:
      - {eval_time: 10m, alertname: TidegaugeModelAlert, exp_alerts: *firing}
      - {eval_time: 89m, alertname: TidegaugeModelAlert, exp_alerts: *firing}
      - {eval_time: 90m, alertname: TidegaugeModelAlert, exp_alerts: *firing}
      - {eval_time: 100m, alertname: TidegaugeModelAlert}

  - name: an outage does not bring back a cause that had ended
    interval: 1m
    input_series:
      - {series: *info, values: 1x9 stale}
      - {series: *drift, values: 7200x7 stale}
    alert_rule_test:
      - {eval_time: 11m, alertname: TidegaugeModelAlert}

  - name: a model taken out of the config resolves at once
    interval: 1m
    input_series:
      - {series: *info, values: 1x9 stale}
      - {series: *drift, values: 7200x9 stale}
      - {series: 'tidegauge_model_info{job="tidegauge",instance="a",model="other",task="binary"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeModelAlert, exp_alerts: *firing}
      - {eval_time: 10m, alertname: TidegaugeModelAlert}

  - name: a daemon that never returns lets go after six hours
    interval: 1m
    input_series:
      - {series: *info, values: 1x9 stale}
      - {series: *drift, values: 7200x9 stale}
    alert_rule_test:
      - {eval_time: 6h, alertname: TidegaugeModelAlert, exp_alerts: *firing}
      - {eval_time: 6h15m, alertname: TidegaugeModelAlert}

  - name: only a warning that began over an hour after the critical alert is a new break
    interval: 1m
    input_series:
      - series: tidegauge_alert_cause_start_timestamp_seconds{model="m",severity="critical",column="loss"}
        values: "10000"
      - series: tidegauge_alert_cause_start_timestamp_seconds{model="m",severity="warning",column="before"}
        values: "2000"
      - series: tidegauge_alert_cause_start_timestamp_seconds{model="m",severity="warning",column="with"}
        values: "13000"
      - series: tidegauge_alert_cause_start_timestamp_seconds{model="m",severity="warning",column="after"}
        values: "14000"
    promql_expr_test:
      - expr: count by (column, new_break) (ALERTS)
        eval_time: 0m
        exp_samples:
          - {labels: '{column="loss"}', value: 1}
          - {labels: '{column="before"}', value: 1}
          - {labels: '{column="with"}', value: 1}
          - {labels: '{column="after",new_break="true"}', value: 1}

  - name: a late root cause is followed up once, and links use the public URL
    interval: 1m
    input_series: &explained
      - {series: 'tidegauge_model_info{job="tidegauge",instance="a",model="a&b",team="ops"}', values: 1x60}
      - {series: 'tidegauge_server_info{job="tidegauge",instance="a",public_url="https://m.example"}', values: 1x60}
      - series: tidegauge_alert_incident_id{job="tidegauge",instance="a",model="a&b",alert="input_drift"}
        values: 7x9 stale
      - series: tidegauge_alert_incident_id{job="tidegauge",instance="a",model="a&b",alert="input_drift",root_cause="x did"}
        values: _x10 7x50
      - series: >-
          tidegauge_alert_cause_start_timestamp_seconds{job="tidegauge",instance="a",model="a&b",
          alert="input_drift",severity="critical",column="x",summary="x rose"}
        values: 0x60
    alert_rule_test:
      - {eval_time: 9m, alertname: TidegaugeRootCause}
      - eval_time: 11m
        alertname: TidegaugeRootCause
        exp_alerts:
          - exp_labels: {job: tidegauge, model: a&b, team: ops, severity: info}
            exp_annotations:
              summary: "a&b: the root cause of incident 7"
              description: The root cause of incident 7 has been searched for.
              root_cause: x did
              incident: https://m.example/?model=a%26b&incident=7
              runbook: https://m.example/runbook#tidegaugerootcause
      - {eval_time: 30m, alertname: TidegaugeRootCause}

  - name: the root cause joins an alert without changing its labels
    interval: 1m
    input_series: *explained
    alert_rule_test:
      - eval_time: 11m
        alertname: TidegaugeModelAlert
        exp_alerts:
          - exp_labels: {job: tidegauge, model: a&b, alert: input_drift, severity: critical, column: x, summary: x rose}
            exp_annotations:
              summary: "a&b: input_drift"
              description: x rose (since 1970-01-01 00:00:00 +0000 UTC)
              root_cause: x did
              incident: https://m.example/?model=a%26b&incident=7
              runbook: https://m.example/runbook#input_drift
