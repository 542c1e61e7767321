# No network: the images come from `docker load`, and the models from the folder that `dossier models download` filled.
# Each model lies there under its hub name, so .env names them as it would with a network.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.air-gap.yml
x-models: &models
  - type: bind
    source: ${MODELS_DIR:-./models}
    target: /models
    read_only: true
    bind:
      create_host_path: false # a missing folder is an error, not an empty one

services:
  vllm:
    pull_policy: never
    environment:
      HF_HUB_OFFLINE: "1"
    volumes: *models
    working_dir: /models # where vLLM finds the hub name chromadb/context-1 as a folder

  retriever:
    environment:
      HF_HUB_OFFLINE: "1"
      DOSSIER_EMBEDDER: /models/${DOSSIER_EMBEDDER:-intfloat/e5-small-v2}
      DOSSIER_RERANKER: /models/${DOSSIER_RERANKER:-cross-encoder/ms-marco-MiniLM-L6-v2}
    volumes: *models

  chroma: &loaded
    pull_policy: never
  tls: *loaded
  prometheus: *loaded
  grafana: *loaded
