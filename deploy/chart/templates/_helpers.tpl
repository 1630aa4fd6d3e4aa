{{- define "warmcell.image" -}}
{{ required "set image.repository to where warmcell's image is" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "warmcell.sandboxNamespace" -}}
{{ .Values.sandboxNamespace.name | default (printf "%s-sandboxes" .Release.Name) }}
{{- end }}

{{- define "warmcell.selector" -}}
app.kubernetes.io/name: warmcell
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "warmcell.labels" -}}
{{ include "warmcell.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A value in the syntax of the config file. */}}
{{- define "warmcell.value" -}}
{{- if kindIs "map" . -}}
{ {{- range $key, $value := . }}{{ if not (kindIs "invalid" $value) }} {{ $key }} = {{ include "warmcell.value" $value }};{{ end }}{{ end }} }
{{- else if kindIs "slice" . -}}
[ {{- range $index, $item := . }}{{ if $index }},{{ end }} {{ include "warmcell.value" $item }}{{ end }} ]
{{- else if kindIs "string" . -}}
{{ quote . }}
{{- else -}}
{{ toJson . }}
{{- end -}}
{{- end }}

{{/* The pools as JSON, each with all that the chart fills in. */}}
{{- define "warmcell.pools" -}}
{{- $namespace := include "warmcell.sandboxNamespace" . }}
{{- $allocator := dict "plugin" "kubernetes" "namespace" $namespace "guest_image" (include "warmcell.image" .) "runtime_class" .Values.runtimeClass.name "image_pull_policy" .Values.image.pullPolicy "image_pull_secrets" .Values.image.pullSecrets }}
{{- with .Values.runtimeClass.isolation }}{{ $_ := set $allocator "isolation" . }}{{ end }}
{{- $manager := printf "%s:app.kubernetes.io/name=warmcell,app.kubernetes.io/instance=%s" .Release.Namespace .Release.Name }}
{{- $policy := mergeOverwrite (dict "namespace" $namespace "manager" $manager) .Values.policy }}
{{- $pools := dict }}
{{- range $name, $pool := .Values.pools }}
{{- if $pool }}
{{- $_ := required (printf "set pools.%s.sandbox.image" $name) (dig "sandbox" "image" "" $pool) }}
{{- $_ := set $pools $name (mergeOverwrite (deepCopy (dict "name" $name "allocator" $allocator "policy" $policy)) $pool) }}
{{- end }}
{{- end }}
{{- toJson $pools }}
{{- end }}

{{- define "warmcell.config" -}}
{{- $tls := dict "dir" (ternary "/var/lib/warmcell/certs/manager" "/etc/warmcell-tls" (empty .Values.tls.existingSecret)) "operators" .Values.tls.operators }}
{{- $listen := list "unix:/var/lib/warmcell/state/manager.sock" (printf "%s:%d" .Values.service.listenAddress (int .Values.service.port)) }}
{{- $metrics := printf "%s:%d" .Values.service.listenAddress (int .Values.service.metricsPort) -}}
manager = {{ include "warmcell.value" (merge (dict "listen" $listen "tls" $tls "state_dir" "/var/lib/warmcell/state" "metrics" $metrics) .Values.manager) }};
pools = (
{{- range $pool := include "warmcell.pools" . | fromJson }}
  {{ include "warmcell.value" $pool }},
{{- end }}
);
{{- end }}

{{/* Gives the manager the role of this name. Takes (list ROOT KIND NAME NAMESPACE). */}}
{{- define "warmcell.binding" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata:
  name: {{ index . 2 | quote }}
  {{- with index . 3 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "warmcell.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $root.Release.Name }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}
