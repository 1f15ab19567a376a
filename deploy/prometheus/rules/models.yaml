# The daemon decides when a model's alert starts and ends; these rules only carry that to Alertmanager.
# They drop `instance` and `pod`, so that an alert stays the same alert when the daemon moves.
groups:
  - name: tidegauge-models
    rules:
      # Models with their own labels. One whose daemon has gone quiet is kept for six hours;
      # one that a running daemon no longer lists goes at once.
      - record: tidegauge:model_info:held
        expr: |
          max without (instance, pod, task) (
            tidegauge_model_info
            or on (job, model)
            (last_over_time(tidegauge_model_info[6h]) unless on (job, instance) tidegauge_model_info)
          )

      # While a model cannot be seen, its causes stay exactly as they were last seen.
      - record: tidegauge:alert_cause_start_timestamp_seconds:held
        expr: |
          floor(max without (instance, pod) (tidegauge_alert_cause_start_timestamp_seconds))
          or (
            tidegauge:alert_cause_start_timestamp_seconds:held
            and on (job, model) tidegauge:model_info:held
            unless on (job, model) tidegauge_model_info
          )

      # One alert for each cause, with the daemon's `alert` and `severity`. Alertmanager groups them
      # into one page. `new_break` exempts a warning from being inhibited by an older critical alert.
      - alert: TidegaugeModelAlert
        expr: |
          label_replace(
            tidegauge:alert_cause_start_timestamp_seconds:held{severity="warning"}
            > on (job, model) group_left ()
            min by (job, model) (tidegauge:alert_cause_start_timestamp_seconds:held{severity="critical"}) + 3600,
            "new_break", "true", "", ""
          )
          or ignoring (new_break) tidegauge:alert_cause_start_timestamp_seconds:held
        annotations:
          summary: "{{ $labels.model }}: {{ $labels.alert }}"
          description: "{{ $labels.summary }} (since {{ $value | humanizeTimestamp }})"
          runbook: "docs/runbook.md#{{ $labels.alert }}"
