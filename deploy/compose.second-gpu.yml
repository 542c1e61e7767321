# A second replica of Context-1, on GPU 1.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.second-gpu.yml
services:
  vllm-2:
    extends:
      file: docker-compose.yml
      service: vllm
    deploy: !override
      resources:
        reservations:
          devices:
            - { driver: nvidia, device_ids: ["1"], capabilities: [gpu] }

  retriever:
    environment:
      DOSSIER_VLLM_URLS: ${DOSSIER_VLLM_URLS:-http://vllm:8000,http://vllm-2:8000}

configs:
  vllm-targets:
    content: '[{"targets": ["vllm:8000", "vllm-2:8000"]}]'
