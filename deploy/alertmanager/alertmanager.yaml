# Critical alerts go to PagerDuty and Slack, warnings to Slack alone.
# Put the Slack webhook URL and the PagerDuty routing key in the two files named below.

route:
  receiver: chat
  # One notification for each model and kind of alert. A new cause joins its group and notifies again.
  group_by: [model, alertname, alert]
  group_wait: 30s
  group_interval: 2m
  repeat_interval: 24h
  routes:
    # A model's own labels can be matched here, such as: matchers: [team="ops", severity="critical"]
    - matchers: [severity="critical", alertname="TidegaugeModelAlert"]
      receiver: pager
      # One incident for each model, so that a break and the harm that it does page once.
      group_by: [model, alertname]
    - matchers: [severity="critical"]
      receiver: pager
    - matchers: [alertname="TidegaugeRootCause"]
      receiver: follow-up

inhibit_rules:
  # The rules mark a warning as new_break if it began over an hour after the model turned critical.
  - source_matchers: [alertname="TidegaugeModelAlert", severity="critical"]
    target_matchers: [alertname="TidegaugeModelAlert", severity="warning", new_break!="true"]
    equal: [job, model]
  # A broken column is both drift and bad data, and one page is enough.
  - source_matchers: [alert="input_drift", severity="critical"]
    target_matchers: [alert="data_quality"]
    equal: [job, model, column]
  # The daemon notices an outage of a model's traffic sooner than the rule does.
  - source_matchers: [alert="data_quality", column="prediction volume", severity="critical"]
    target_matchers: [alertname="TidegaugeNoPredictions"]
    equal: [job, model]
  # The daemon's alert about rejects names their reason, which the rule cannot.
  - source_matchers: [alert="rejected_events"]
    target_matchers: [alertname="TidegaugeRejectsHigh"]
    equal: [job, model]

receivers:
  - name: chat
    slack_configs:
      - &slack
        api_url_file: /etc/alertmanager/secrets/slack_url
        send_resolved: true
        title: >-
          [{{ .Status | toUpper }}] {{ or .GroupLabels.model "tidegauge" }}:
          {{ or .CommonLabels.alert .GroupLabels.alertname }}
        # Sentences quote values from the stream, which must not become Slack mentions or links.
        text: &text |-
          {{ range .Alerts }}{{ if eq .Status "resolved" }}Resolved: {{ end }}
          {{- .Annotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{ end }}{{ $last := "" }}{{ range .Alerts }}{{ if ne (print .Annotations.incident .Annotations.root_cause) $last }}
          {{- $last = print .Annotations.incident .Annotations.root_cause }}
          {{- with .Annotations.root_cause }}Root cause: {{ . | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{ end }}{{ with .Annotations.incident }}Incident: {{ . | reReplaceAll "&" "&amp;" }}
          {{ end }}{{ end }}{{ end }}Runbook: {{ (index .Alerts 0).Annotations.runbook }}
        fallback: '[{{ .Status | toUpper }}] {{ .GroupLabels.alertname }}'
        mrkdwn_in: [pretext]
  - name: follow-up
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack_url
        send_resolved: false
        title: '{{ (index .Alerts 0).Annotations.summary }}'
        text: *text
        fallback: A root cause was found
        mrkdwn_in: [pretext]
  - name: pager
    slack_configs: [*slack]
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty_key
        severity: critical
        description: >-
          {{ (index .Alerts 0).Annotations.summary }}{{ range .Alerts.Firing }} | {{ .Annotations.description }}{{ end }}
          {{- with (index .Alerts 0).Annotations.root_cause }} | Root cause: {{ . }}{{ end }}
        # Not `links`, whose addresses would be empty without server.public_url.
        client: tidegauge
        client_url: '{{ (index .Alerts 0).Annotations.incident }}'
        details:
          root_cause: '{{ (index .Alerts 0).Annotations.root_cause }}'
          incident: '{{ (index .Alerts 0).Annotations.incident }}'
          runbook: '{{ (index .Alerts 0).Annotations.runbook }}'
