# Runs Judder on one host. Start it with `make up`, which first generates the files in deploy/secrets.
name: judder

# Compose passes the proxy in Docker's configuration to each container. Internal traffic must bypass it.
x-proxy-bypass: &proxy-bypass
  no_proxy: &internal-hosts kafka,influxdb,localhost,127.0.0.1,${NO_PROXY:-}
  NO_PROXY: *internal-hosts

x-settings: &settings
  <<: *proxy-bypass
  JUDDER_KAFKA: kafka:19092
  JUDDER_INFLUX_URL: http://influxdb:8086
  JUDDER_INFLUX_USER: judder
  JUDDER_INFLUX_PASSWORD_FILE: /run/secrets/influx-writer

# The notifier and the console only read the database.
x-reader-settings: &reader-settings
  <<: *settings
  JUDDER_INFLUX_USER: grafana
  JUDDER_INFLUX_PASSWORD_FILE: /run/secrets/influx-reader

x-service: &service
  restart: unless-stopped
  logging:
    driver: local # rotates the log files

x-judder: &judder
  <<: *service
  image: judder:local # built by `setup`
  pull_policy: never
  init: true
  environment: *settings
  secrets: [influx-writer]
  depends_on:
    setup: { condition: service_completed_successfully }

services:
  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # No replica protects a single broker's page cache against a power failure.
      KAFKA_LOG_FLUSH_INTERVAL_MS: 1000
      KAFKA_LOG_FLUSH_SCHEDULER_INTERVAL_MS: 1000
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 20s
      timeout: 20s
      start_period: 3m

  influxdb:
    <<: *service
    image: influxdb:1.13.2
    ports: ["127.0.0.1:8086:8086"]
    # The image creates the users at its first start, and reads their passwords only from variables.
    entrypoint:
      - sh
      - -ec
      - |
        INFLUXDB_ADMIN_PASSWORD=$$(cat /run/secrets/influx-admin)
        INFLUXDB_USER_PASSWORD=$$(cat /run/secrets/influx-writer)
        INFLUXDB_READ_USER_PASSWORD=$$(cat /run/secrets/influx-reader)
        export INFLUXDB_ADMIN_PASSWORD INFLUXDB_USER_PASSWORD INFLUXDB_READ_USER_PASSWORD
        exec /entrypoint.sh influxd
    environment:
      <<: *proxy-bypass
      INFLUXDB_DB: judder
      INFLUXDB_ADMIN_USER: admin
      INFLUXDB_USER: judder
      INFLUXDB_READ_USER: grafana
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_DATA_QUERY_LOG_ENABLED: "false"
      INFLUXDB_DATA_INDEX_VERSION: tsi1 # the default index is limited to a million series
      INFLUXDB_REPORTING_DISABLED: "true"
    secrets: [influx-admin, influx-writer, influx-reader]
    volumes: ["influxdb:/var/lib/influxdb"]
    healthcheck:
      # Uses the host name, because a temporary server listens on loopback while the users are created.
      test: [CMD, curl, -fsS, "http://influxdb:8086/ping"]
      interval: 10s
      start_period: 3m

  grafana:
    <<: *service
    image: grafana/grafana:13.3.2
    ports: ["127.0.0.1:3000:3000"]
    environment:
      <<: *proxy-bypass
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-admin
      GF_SECURITY_SECRET_KEY__FILE: /run/secrets/grafana-key
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/judder/judder-fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false" # keeps the InfluxDB plugin's version fixed
    secrets: [grafana-admin, grafana-key, influx-reader]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/judder:ro
    healthcheck:
      # BusyBox's wget ignores no_proxy.
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 3m

  setup:
    <<: *judder
    build: { context: ., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command: [setup]
    restart: "no"
    depends_on:
      kafka: { condition: service_healthy }
      influxdb: { condition: service_healthy }

  # The worker has no published port and no container_name, so `--scale worker=4` works.
  worker:
    <<: *judder
    command: [worker]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9419/health')"]
      interval: 15s
      start_period: 3m

  notifier:
    <<: *judder
    command: [notify, --log]
    environment:
      <<: *reader-settings
      JUDDER_NOTIFY_URLS_FILE: /run/secrets/notify-urls
      JUDDER_NOTIFY_HEARTBEAT_URL_FILE: /run/secrets/heartbeat-url
      JUDDER_GRAFANA_URL: ${JUDDER_GRAFANA_URL:-http://localhost:3000}
      JUDDER_CONSOLE_URL: ${JUDDER_CONSOLE_URL:-http://localhost:8420}
    secrets: [influx-reader, notify-urls, heartbeat-url]

  # Add a login with: docker compose exec console judder users add NAME --role planner
  console:
    <<: *judder
    command: [serve]
    ports: ["127.0.0.1:8420:8420"]
    environment:
      <<: *reader-settings
      JUDDER_SERVE_LISTEN: 0.0.0.0:8420
      # A proxy on this host connects from the network's gateway address, and not from loopback.
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-${JUDDER_SUBNET:-172.29.84.0/24}}
      JUDDER_USERS_FILE: /home/judder/users/users.json
      JUDDER_GRAFANA_URL: ${JUDDER_GRAFANA_URL:-http://localhost:3000}
      JUDDER_CONSOLE_URL: ${JUDDER_CONSOLE_URL:-http://localhost:8420}
    secrets: [influx-reader]
    volumes: ["users:/home/judder/users"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8420/login')"]
      interval: 15s
      start_period: 3m

  demo:
    <<: *judder
    profiles: [demo]
    command: [demo, --stream]

networks:
  default:
    ipam:
      config: [{ subnet: "${JUDDER_SUBNET:-172.29.84.0/24}" }]

secrets:
  grafana-admin: { file: deploy/secrets/grafana-admin }
  grafana-key: { file: deploy/secrets/grafana-key }
  heartbeat-url: { file: deploy/secrets/heartbeat-url }
  influx-admin: { file: deploy/secrets/influx-admin }
  influx-reader: { file: deploy/secrets/influx-reader }
  influx-writer: { file: deploy/secrets/influx-writer }
  notify-urls: { file: deploy/secrets/notify-urls }

volumes:
  kafka:
  influxdb:
  grafana:
  users:
