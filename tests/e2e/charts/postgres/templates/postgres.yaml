{{- $secret := printf "%s-auth" .Release.Name }}
{{- if not .Values.existingSecret }}
{{- $live := lookup "v1" "Secret" .Release.Namespace $secret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $live }}
  key: {{ dig "data" "key" (randAlphaNum 32 | b64enc) $live }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels:
    state: {{ ternary "not a label" "valid" .Values.broken }}
data:
  start: |
    if [ ! -d /data/pg ]; then
      initdb --pgdata=/data/pg --username=app --pwfile=/auth/password --auth=scram-sha-256 --no-sync
      echo "host all all all scram-sha-256" >> /data/pg/pg_hba.conf
      cat /auth/key > /data/key
    fi
    # Stands in for encryption: the data opens only with the key that it was written with.
    cmp /auth/key /data/key
    exec postgres -D /data/pg -c listen_addresses='*' -c unix_socket_directories=
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: {{ .Values.whenDeleted }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
        revision: {{ quote .Values.revision }}
    spec:
      securityContext:
        runAsUser: 26
      containers:
        - name: postgres
          image: localhost/postgres:15
          imagePullPolicy: Never
          args: [-e, /scripts/start]
          readinessProbe:
            tcpSocket: {port: 5432}
            periodSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: auth, mountPath: /auth}
            - {name: scripts, mountPath: /scripts}
      volumes:
        - name: auth
          secret: {secretName: {{ $secret }}}
        - name: scripts
          configMap: {name: {{ .Release.Name }}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
