{{- $name := printf "%s-%s" .Release.Namespace .Release.Name }}
{{- $namespace := include "warmcell.sandboxNamespace" . }}
{{- $plugins := list }}
{{- $classes := list }}
{{- range $pool := include "warmcell.pools" . | fromJson }}
{{- $plugins = append $plugins $pool.policy.plugin }}
{{- if and $pool.allocator.runtime_class (not $pool.allocator.isolation) }}
{{- $classes = append $classes $pool.allocator.runtime_class }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "warmcell.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "warmcell.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, patch, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote $namespace }}], verbs: [get]}
  {{- if has "networkpolicy" $plugins }}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, delete, list, patch, watch]}
  {{- end }}
  {{- if has "cilium" $plugins }}
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies], verbs: [create, delete, list, patch, watch]}
  {{- end }}
---
{{ include "warmcell.binding" (list . "Role" $name $namespace) }}
{{- range .Values.serviceNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-services
  namespace: {{ quote . }}
  labels: {{- include "warmcell.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [services], verbs: [get]}
---
{{ include "warmcell.binding" (list $ "Role" (printf "%s-services" $name) .) }}
{{- end }}
{{- if $classes }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {{- include "warmcell.labels" . | nindent 4 }}
rules:
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], resourceNames: {{ uniq $classes | toJson }}, verbs: [get]}
---
{{ include "warmcell.binding" (list . "ClusterRole" $name "") }}
{{- end }}
