# The answer model on a second GPU, so that no text leaves the machine. One 48 GB card does not hold both models.
#   COMPOSE_FILE=docker-compose.yml:deploy/compose.local-answer.yml
services:
  answer-model:
    image: vllm/vllm-openai:v0.33.0
    restart: unless-stopped
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local
    entrypoint: [vllm, serve]
    command: >-
      ${LOCAL_ANSWER_MODEL:?set it in .env to the hub name of a chat model that fits the second GPU}
      --served-model-name ${DOSSIER_ANSWER_MODEL:-local}
      --host 0.0.0.0
      --port 8000
      ${LOCAL_ANSWER_ARGS:-}
    environment:
      VLLM_NO_USAGE_STATS: "1"
      VLLM_HOST_IP: 127.0.0.1
      HF_TOKEN: ${HF_TOKEN:-}
    volumes:
      - vllm-cache:/root/.cache
      - ${MODELS_DIR:-./models}:/models:ro
    working_dir: /models # a model that lies there under its hub name is not downloaded
    shm_size: 8gb
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["1"]
              capabilities: [gpu]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
      interval: 15s
      timeout: 10s
      start_period: 3h

  answerer:
    environment:
      DOSSIER_ANSWER_MODEL: ${DOSSIER_ANSWER_MODEL:-local}
      DOSSIER_ANSWER_BASE_URL: http://answer-model:8000
      DOSSIER_ANSWER_API_KEY: ""
    depends_on:
      answer-model:
        condition: service_started
