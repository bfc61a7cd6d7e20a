apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.workers }}
  serviceName: {{ include "sluice.name" . }}
  # One worker that cannot start must not keep the others from starting.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sluice.selector" . | nindent 8 }}
      annotations:
        # A changed file restarts the workers one by one, so a mistake in it stops at the first.
        checksum/config: {{ .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "sluice.selector" . | nindent 14 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: sluice
          {{- $repository := required "name the image: --set image.repository=REGISTRY/sluice" .Values.image.repository }}
          image: {{ printf "%s:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sluice]
          args:
            - run
            - /etc/sluice/sluice.toml
            - --shard=$(POD_NAME)/{{ .Values.workers }}
            - --listen={{ .Values.listen.host }}:{{ .Values.listen.port }}
            - --state-dir=/var/lib/sluice
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: SLUICE_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "sluice.tokenSecret" . | quote }}, key: token}
            - {name: SLUICE_CACHE_DIR, value: /var/lib/sluice/cache}
            # GStreamer's list of plugins belongs to the image, so it does not outlive the pod.
            - {name: HOME, value: /tmp}
          {{- with .Values.envSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.listen.port }}}
          {{- $scheme := ternary "HTTPS" "HTTP" .Values.listen.tls }}
          # Only readiness follows the cameras, since a restart would not bring one back.
          startupProbe:
            httpGet: {path: /startupz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: {{ div .Values.startupSeconds 2 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sluice, readOnly: true}
            - {name: state, mountPath: /var/lib/sluice}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.models }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
            {{- range $index, $secret := .Values.fileSecrets }}
            - {name: secret-{{ $index }}, mountPath: {{ printf "/secrets/%s" $secret | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "sluice.name" . }}}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.models }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- range $index, $secret := .Values.fileSecrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- if not .Values.state.persistent }}
        - name: state
          emptyDir: {sizeLimit: {{ .Values.state.size | quote }}}
        {{- end }}
  {{- if .Values.state.persistent }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.state.size | quote }}}
  {{- end }}
