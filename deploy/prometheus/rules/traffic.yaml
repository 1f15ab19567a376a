# Silence is judged against the model's own past, so nights, weekends and daily batches stay quiet.
# The daemon adds what that past cannot show: holidays, and in the first week the reference's silent weekdays.
# These rules need models.yaml.
groups:
  - name: tidegauge-traffic
    rules:
      # The totals survive restarts, so a difference of two samples does for increase() at any range.
      - record: tidegauge:accepted:held
        expr: |
          max without (instance, pod) (
            label_replace(last_over_time(tidegauge_predictions_total[6h]), "side", "predictions", "", "")
            or label_replace(last_over_time(tidegauge_outcomes_total[6h]), "side", "outcomes", "", "")
          )

      - record: tidegauge:accepted:increase20m
        expr: tidegauge:accepted:held - tidegauge:accepted:held offset 20m

      - record: tidegauge:accepted:increase1h
        expr: tidegauge:accepted:held - tidegauge:accepted:held offset 1h

      - record: tidegauge:accepted:increase90m
        expr: tidegauge:accepted:held - tidegauge:accepted:held offset 90m

      # When a silence of 25 hours was last seen. The rule carries its own value on, which spares a long range.
      - record: tidegauge:accepted:last_long_pause
        expr: |
          0 * (tidegauge:accepted:held == tidegauge:accepted:held offset 25h) + time()
          or tidegauge:accepted:last_long_pause and tidegauge:accepted:held

      # An hour's count where events flow, and 0 where they come in bursts, between which a silent hour is normal.
      - record: tidegauge:accepted:flow1h
        expr: tidegauge:accepted:increase1h * (tidegauge:accepted:increase20m > bool 0)

      - record: tidegauge:accepted:increase26h
        expr: tidegauge:accepted:held - tidegauge:accepted:held offset 26h

      # The daemon announces days off ahead, because its event time may stand still while nothing arrives.
      - record: tidegauge:day_off
        expr: |
          max by (job, model) (
            (tidegauge_closure_timestamp_seconds{edge="start"} <= bool time())
            * ignoring (edge) (tidegauge_closure_timestamp_seconds{edge="end"} > bool time())
          )

      # Each range is centred on this time of an earlier day, which forgives a shift of an hour or two.
      - record: tidegauge:accepted:overdue
        expr: |
          (
            # A silent hour that was busy last week (in the first week, two days ago)...
            tidegauge:accepted:increase1h == 0
            and (
              min_over_time(tidegauge:accepted:flow1h[2h] offset 6d23h)
              or min_over_time(tidegauge:accepted:flow1h[2h] offset 1d23h)
            ) >= 30
            # ...and also yesterday or two weeks ago.
            and (
              min_over_time(tidegauge:accepted:flow1h[2h] offset 23h) >= 30
              or min_over_time(tidegauge:accepted:flow1h[2h] offset 13d23h) >= 30
            )
            unless on (job, model) max_over_time(tidegauge:day_off[1h]) == 1
            # Or four silent hours that had no long pause on those days, as with an hourly export.
            or tidegauge:accepted:held == tidegauge:accepted:held offset 4h
            and (
              min_over_time(tidegauge:accepted:increase90m[4h] offset 6d23h)
              or min_over_time(tidegauge:accepted:increase90m[4h] offset 1d23h)
            ) >= 10
            and (
              min_over_time(tidegauge:accepted:increase90m[4h] offset 23h) >= 10
              or min_over_time(tidegauge:accepted:increase90m[4h] offset 13d23h) >= 10
            )
            unless on (job, model) max_over_time(tidegauge:day_off[4h]) == 1
            # Or 26 silent hours, unless last week had them too or they touch a day off.
            or tidegauge:accepted:increase26h == 0
            unless min_over_time(tidegauge:accepted:increase26h[4h] offset 6d22h) == 0
            unless on (job, model) max_over_time(tidegauge:day_off[26h]) == 1
            # A daily job whose time varies by over an hour has 30.
            unless (
              time() - tidegauge:accepted:last_long_pause offset 6h < 14 * 86400
              and tidegauge:accepted:held > tidegauge:accepted:held offset 30h
            )
          )
          # Other alerts speak for a daemon that is down or cut off, and for a disabled model.
          and on (job, model) (
            tidegauge_model_status{status="disabled"} == 0 unless on (job, instance) tidegauge_broker_connected == 0
          )

      # Once firing, both alerts last until an event arrives, not merely until night falls.
      - alert: TidegaugeNoPredictions
        expr: |
          tidegauge:model_info:held and on (job, model) (
            tidegauge:accepted:overdue{side="predictions"}
            or (
              ALERTS{alertname="TidegaugeNoPredictions", alertstate="firing"}
              unless on (job, model) tidegauge:accepted:increase1h{side="predictions"} > 0
            )
          )
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model }}: no predictions"
          description: No prediction has arrived for over an hour, at a time when they usually do.
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugenopredictions

      - alert: TidegaugeLabelsStopped
        expr: |
          tidegauge:model_info:held and on (job, model) (
            (
              tidegauge:accepted:overdue{side="outcomes"}
              # A topic that has never delivered is the daemon's own `no_outcomes` alert.
              and on (job, model) tidegauge_outcomes_total > 0
              and on (job, model) tidegauge_outcomes_expected == 1
              unless on (job, model) ALERTS{alertname="TidegaugeNoPredictions"}
            )
            or (
              ALERTS{alertname="TidegaugeLabelsStopped", alertstate="firing"}
              unless on (job, model) tidegauge:accepted:increase1h{side="outcomes"} > 0
              unless on (job, model) tidegauge_outcomes_expected == 0
            )
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }}: labels stopped"
          description: Outcomes are overdue, so a fall in performance would go unseen.
          runbook: >-
            {{ with printf "tidegauge_server_info{job=%q}" $labels.job | query -}}
            {{ . | first | label "public_url" }}/runbook{{ else }}docs/runbook.md{{ end }}#tidegaugelabelsstopped
