# No GPU: no vLLM, and the builtin policy searches. DOSSIER_VLLM_URLS may still name a vLLM on another machine.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.cpu.yml
services:
  vllm:
    profiles: [unused]

  retriever:
    environment:
      DOSSIER_VLLM_URLS: ${DOSSIER_VLLM_URLS:-}
    deploy: !reset null
    depends_on: !override
      chroma:
        condition: service_healthy

configs:
  vllm-targets:
    content: "[]"
