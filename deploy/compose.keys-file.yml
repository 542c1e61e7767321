# API keys from deploy/secrets/api-keys.json, which keeps them out of `docker inspect`.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.keys-file.yml
services:
  retriever:
    environment:
      DOSSIER_API_KEYS: ""
      DOSSIER_API_KEYS_FILE: /run/secrets/api-keys.json
    secrets: [api-keys.json]

secrets:
  api-keys.json:
    file: ./deploy/secrets/api-keys.json
