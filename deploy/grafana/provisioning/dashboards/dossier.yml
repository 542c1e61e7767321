apiVersion: 1

providers:
  - name: Dossier
    type: file
    options:
      path: /etc/grafana/dashboards
