apiVersion: 1
providers:
  - name: tidegauge
    folder: tidegauge
    type: file
    options:
      path: /etc/grafana/dashboards
