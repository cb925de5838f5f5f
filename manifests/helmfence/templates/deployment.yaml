{{- if not .Values.webhook.url }}
{{- $tlsSecret := get (dict "cert-manager" "helmfence-serving" "secret" .Values.certificates.secretName) .Values.certificates.mode }}
{{- $labels := merge (include "helmfence.serverLabels" . | fromYaml) (include "helmfence.labels" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "helmfence.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # The server reads its policy once, so a change must roll the pods.
        checksum/policy: {{ include "helmfence.policy" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: helmfence
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "helmfence.serverLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      # The user, 65532, comes from the image, so that OpenShift can choose another.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: helmfence
          image: {{ include "helmfence.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --policy=/etc/helmfence/policy/policy.yaml
            - --log-format={{ .Values.logFormat }}
            - --shutdown-delay=5s
            {{- with .Values.cluster }}
            - {{ print "--cluster-name=" . | replace "$" "$$" | quote }}
            {{- end }}
            {{- /* --reuse-values leaves it unset. */}}
            {{- with .Values.notifications }}
            {{- if eq (toString .enabled) "false" }}
            - --no-notifications
            {{- else if .url }}
            - {{ print "--events-addr=" .url | quote }}
            {{- end }}
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert=/etc/helmfence/tls/tls.crt
            - --tls-key=/etc/helmfence/tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: webhook
              containerPort: 9443
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: policy
              mountPath: /etc/helmfence/policy
              readOnly: true
            {{- if $tlsSecret }}
            - name: tls
              mountPath: /etc/helmfence/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: policy
          configMap:
            name: helmfence-policy
        {{- with $tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
{{- end }}
