groups:
  - name: dossier-recording
    rules:
      # Latency is that of the requests that succeeded: a flood of instant 429s must not improve it.
      - record: job_route_le:dossier_request_seconds_bucket:rate5m
        expr: sum by (job, route, le) (rate(dossier_request_seconds_bucket{status=~"2.."}[5m]))
      - record: job_route:dossier_request_seconds:p50_5m
        expr: histogram_quantile(0.5, job_route_le:dossier_request_seconds_bucket:rate5m)
      - record: job_route:dossier_request_seconds:p95_5m
        expr: histogram_quantile(0.95, job_route_le:dossier_request_seconds_bucket:rate5m)
      - record: job_route:dossier_request_seconds:p99_5m
        expr: histogram_quantile(0.99, job_route_le:dossier_request_seconds_bucket:rate5m)

      - record: job_status:dossier_requests:rate5m
        expr: >-
          sum by (job, status) (rate(dossier_request_seconds_count{route!~"/healthz|/readyz|/metrics|/access"}[5m]))
      - record: job:dossier_request_errors:ratio_rate5m
        expr: >-
          sum by (job) (job_status:dossier_requests:rate5m{status=~"5.."})
          / sum by (job) (job_status:dossier_requests:rate5m)

      - record: policy:dossier_retrieve_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (policy, le) (rate(dossier_retrieve_seconds_bucket[5m])))
      - record: job_stage:dossier_stage_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (job, stage, le) (rate(dossier_stage_seconds_bucket[5m])))
