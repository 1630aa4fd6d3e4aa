{{- define "warmcell.container" -}}
image: {{ include "warmcell.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "warmcell.labels" . | nindent 4 }}
data:
  warmcell.conf: |
    {{- include "warmcell.config" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "warmcell.labels" . | nindent 4 }}
spec:
  selector: {{- include "warmcell.selector" . | nindent 4 }}
  # There is no other manager to turn to, and one that drains, or whose pools are shut, still renews leases.
  publishNotReadyAddresses: true
  ports:
    - {name: control, port: {{ .Values.service.port }}, targetPort: control}
    - {name: metrics, port: {{ .Values.service.metricsPort }}, targetPort: metrics}
---
# A StatefulSet, so that two managers never share the state.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "warmcell.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ quote .Release.Name }}
  podManagementPolicy: Parallel # else a manager that is not ready would hold up the upgrade that mends it
  selector:
    matchLabels: {{- include "warmcell.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "warmcell.labels" . | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (include "warmcell.config" . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      priorityClassName: {{ quote .Values.priorityClassName }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # the manager refuses a state folder that its group can write to
        seccompProfile: {type: RuntimeDefault}
      # Many provisioners let every user write to a volume's top, and the manager keeps no state below such a folder.
      # So this makes one of the manager's own, which is all that the manager gets of the volume.
      initContainers:
        - name: prepare
          {{- if .Values.tls.existingSecret }}
          command: [mkdir, -p, /volume/warmcell]
          {{- else }}
          args: [certs, /volume/warmcell/certs{{ range .Values.tls.clients }}, --client, {{ quote . }}{{ end }}]
          {{- end }}
          volumeMounts:
            - {name: state, mountPath: /volume}
          {{- include "warmcell.container" . | nindent 10 }}
      containers:
        - name: manager
          args: [serve, --config, /etc/warmcell/warmcell.conf]
          env:
            - {name: WARMCELL_MANAGER, value: "unix:/var/lib/warmcell/state/manager.sock"}
          ports:
            - {name: control, containerPort: {{ .Values.service.port }}}
            - {name: metrics, containerPort: {{ .Values.service.metricsPort }}}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 1, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 2}
          volumeMounts:
            - {name: state, subPath: warmcell, mountPath: /var/lib/warmcell}
            - {name: config, mountPath: /etc/warmcell, readOnly: true}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/warmcell-tls, readOnly: true}
            {{- end }}
          {{- include "warmcell.container" . | nindent 10 }}
      volumes:
        - {name: config, configMap: {name: {{ quote .Release.Name }}}}
        {{- with .Values.tls.existingSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- with .Values.persistence.existingClaim }}
        - {name: state, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
  {{- if not .Values.persistence.existingClaim }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.persistence.storageClass }}
        storageClassName: {{ quote .Values.persistence.storageClass }}
        {{- end }}
        resources: {requests: {storage: {{ quote .Values.persistence.size }}}}
  {{- end }}
