# API keys from deploy/secrets/keys/api-keys.json, which keeps them out of `docker inspect`.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.keys-file.yml
services:
  retriever:
    environment:
      DOSSIER_API_KEYS: ""
      DOSSIER_API_KEYS_FILE: /run/keys/api-keys.json
    volumes:
      # The folder, since a mounted file stays as it was when an editor replaces it, and a revoked key with it.
      - ./deploy/secrets/keys:/run/keys:ro
