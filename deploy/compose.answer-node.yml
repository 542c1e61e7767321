# The second of two nodes: the answerer alone, behind HTTPS on port 8443, calling the GPU node over HTTPS.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.answer-node.yml
services:
  vllm: &unused
    profiles: [unused]
  chroma: *unused
  retriever: *unused
  prometheus: *unused
  grafana: *unused

  answerer:
    environment:
      DOSSIER_RETRIEVER_URL: https://${GPU_NODE:?set it in .env to the host name in the certificate of the GPU node}:8443
      DOSSIER_ALLOW_OPEN_ACCESS: "false"
      SSL_CERT_FILE: /tmp/authorities.crt
    # That file replaces the public authorities, and a hosted answer model still needs them.
    entrypoint:
      - sh
      - -c
      - cat /etc/ssl/certs/ca-certificates.crt /run/secrets/ca.crt > "$$SSL_CERT_FILE" && exec "$$@"
      - sh
    command: [dossier, answerer, --host, 0.0.0.0, --port, "8002"]
    secrets: [ca.crt]
    depends_on: !reset null

  tls:
    profiles: !reset []

secrets:
  ca.crt:
    file: ./deploy/secrets/ca.crt
