apiVersion: v1
kind: ServiceAccount
{{ include "osimage.metadata" (list . "osimage" true) }}

{{- $leases := "- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}" }}
{{- $reconcile := include "osimage.reconcileRules" . }}
{{- $startup := include "osimage.startupRules" . }}
{{- include "osimage.grant" (list . "osimage-leader-election" true $leases) }}
{{- if eq .Values.variant "single-namespace" }}
{{- include "osimage.grant" (list . "osimage" true $reconcile) }}
{{- include "osimage.grant" (list . (print "osimage-in-" .Release.Namespace) false $startup) }}
{{- else }}
{{- include "osimage.grant" (list . "osimage" false (print $reconcile "\n" $startup)) }}
{{- end }}

{{- if .Values.userRoles }}
{{- range $level, $verbs := dict "view" "[get, list, watch]" "edit" "[create, update, patch, delete, deletecollection]" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "osimage.metadata" (list $ (print "osimage-" $level) false) }}
    rbac.authorization.k8s.io/aggregate-to-{{ $level }}: "true"
rules:
- {apiGroups: [osimage.dev], resources: [openstackimages], verbs: {{ $verbs }}}
{{- if ne $.Values.variant "beside-orc" }}
- {apiGroups: [openstack.k-orc.cloud], resources: [images], verbs: {{ $verbs }}}
{{- end }}
{{- end }}
{{- end }}
