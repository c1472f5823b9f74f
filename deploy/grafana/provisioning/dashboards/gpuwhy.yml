apiVersion: 1
providers:
  - name: gpuwhy
    type: file
    folder: gpuwhy
    options:
      path: /etc/grafana/dashboards
