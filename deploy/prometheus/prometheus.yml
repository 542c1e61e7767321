global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

# The compose files write the lists of targets. The rules and the dashboard rely on these job names.
scrape_configs:
  - job_name: retriever
    file_sd_configs:
      - files: [/etc/prometheus/retriever.json]
  - job_name: answerer
    file_sd_configs:
      - files: [/etc/prometheus/answerer.json]
  - job_name: vllm
    file_sd_configs:
      - files: [/etc/prometheus/vllm.json]
