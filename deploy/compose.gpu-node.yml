# The first of two nodes: all but the answerer, with the retriever behind HTTPS on port 8443.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.gpu-node.yml
services:
  answerer:
    profiles: [unused]

  retriever:
    environment:
      DOSSIER_ALLOW_OPEN_ACCESS: "false" # other machines reach it, so it must have keys

  tls:
    profiles: !reset []
    environment:
      UPSTREAM: retriever:8001

  prometheus:
    environment:
      SSL_CERT_FILE: /run/secrets/ca.crt
    secrets: [ca.crt]

configs:
  answerer-targets:
    content: >-
      [{"targets": ["${ANSWER_NODE:?set it in .env to the host name in the certificate of the answer node}:8443"],
      "labels": {"__scheme__": "https"}}]

secrets:
  ca.crt:
    file: ./deploy/secrets/ca.crt
