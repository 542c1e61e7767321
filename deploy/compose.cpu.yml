# No GPU and no vLLM. The messages policy searches where DOSSIER_SEARCHER_MODEL is set, and builtin otherwise.
# DOSSIER_VLLM_URLS may still name a vLLM on another machine.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.cpu.yml
# The image gets torch's CUDA build, which is gigabytes larger, unless TORCH_CPU_INDEX_URL is set; see docs/deployment.md.
services:
  vllm:
    profiles: [unused]

  retriever:
    image: dossier-retriever-cpu:${IMAGE_TAG:-local} # its own name, so that a GPU layout never reuses it
    build:
      args:
        PIP_EXTRA_INDEX_URL: ${TORCH_CPU_INDEX_URL:-}
    environment:
      DOSSIER_VLLM_URLS: ${DOSSIER_VLLM_URLS:-}
    deploy: !reset null
    depends_on: !override
      chroma:
        condition: service_healthy

configs:
  vllm-targets:
    content: "[]"
