# `python -m judder.outputs.grafana DIRECTORY` writes the files that this provider loads.
apiVersion: 1
providers:
  - name: Judder
    type: file
    folder: Judder
    folderUid: judder
    options:
      path: /etc/grafana/judder
