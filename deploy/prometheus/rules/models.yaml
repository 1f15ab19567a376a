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

      # For links and the root cause. These go into annotations, since a changed label would notify again.
      - record: tidegauge:alert_incident_id:linked
        expr: |
          max without (instance, pod) (
            tidegauge_alert_incident_id * on (job, instance) group_left (public_url) tidegauge_server_info
            or ignoring (public_url) tidegauge_alert_incident_id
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
          root_cause: >-
            {{ with printf "tidegauge:alert_incident_id:linked{job=%q,model=%q,alert=%q}" $labels.job $labels.model $labels.alert | query -}}
            {{ . | first | label "root_cause" }}{{ end }}
          incident: >-
            {{ with printf "tidegauge:alert_incident_id:linked{job=%q,model=%q,alert=%q,public_url!=''}" $labels.job $labels.model $labels.alert | query -}}
            {{ . | first | label "public_url" }}/?model={{ urlquery $labels.model }}&incident={{ . | first | value }}{{ end }}
          runbook: >-
            {{ with printf "tidegauge:alert_incident_id:linked{job=%q,model=%q,public_url!=''}" $labels.job $labels.model | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#{{ $labels.alert }}

      # An alert on inputs is sent at once, and its root cause is found when the window closes. This
      # follows it up, once for each incident. Its value is the incident's number.
      - record: tidegauge:explained_incident_id:max
        expr: |
          max by (job, model) (tidegauge_alert_incident_id{
            root_cause!="", alert=~"input_drift|prediction_drift|segment_drift|data_quality|drift_threshold"
          })
      - alert: TidegaugeRootCause
        expr: |
          tidegauge:model_info:held * on (job, model) group_left () (
            tidegauge:explained_incident_id:max
            unless tidegauge:explained_incident_id:max <= max_over_time(tidegauge:explained_incident_id:max[1d] offset 15m)
          )
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.model }}: the root cause of incident {{ $value }}"
          description: "The root cause of incident {{ $value }} has been searched for."
          root_cause: >-
            {{ with printf "tidegauge:alert_incident_id:linked{job=%q,model=%q} == %v" $labels.job $labels.model $value | query -}}
            {{ . | first | label "root_cause" }}{{ end }}
          incident: >-
            {{ with printf "tidegauge:alert_incident_id:linked{job=%q,model=%q,public_url!=''}" $labels.job $labels.model | query -}}
            {{ . | first | label "public_url" }}/?model={{ urlquery $labels.model }}&incident={{ $value }}{{ end }}
          runbook: >-
            {{ with printf "tidegauge:alert_incident_id:linked{job=%q,model=%q,public_url!=''}" $labels.job $labels.model | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugerootcause
