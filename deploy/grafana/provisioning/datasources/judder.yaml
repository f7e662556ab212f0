# The URL and credentials match docker-compose.yml. Keep the uid: the dashboards refer to it.
apiVersion: 1
datasources:
  - name: Judder
    uid: judder
    type: influxdb
    access: proxy
    url: http://influxdb:8086
    # A viewer can send any query, so this user can only read.
    user: grafana
    jsonData:
      version: InfluxQL
      dbName: judder
      httpMode: POST
    secureJsonData:
      password: $__file{/run/secrets/influx-reader}
