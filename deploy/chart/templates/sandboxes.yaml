{{- if .Values.sandboxNamespace.create }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "warmcell.sandboxNamespace" . | quote }}
  labels:
    {{- include "warmcell.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ .Values.sandboxNamespace.podSecurity }}
{{- end }}
{{- with .Values.runtimeClass }}
{{- if .create }}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{ required "runtimeClass.create needs runtimeClass.name" .name | quote }}
  labels: {{- include "warmcell.labels" $ | nindent 4 }}
handler: {{ quote .handler }}
{{- with .overhead }}
overhead: {podFixed: {{ toJson . }}}
{{- end }}
scheduling: {nodeSelector: {{ toJson .nodeSelector }}, tolerations: {{ toJson .tolerations }}}
{{- end }}
{{- end }}
