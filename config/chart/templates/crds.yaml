{{- /* Not under crds/, which Helm never upgrades. Kept on uninstall: deleting a CRD deletes its objects. */}}
{{- if .Values.installCRDs }}
{{- $files := list "files/osimage.dev_openstackimages.yaml" }}
{{- if ne .Values.variant "beside-orc" }}
{{- $files = append $files "files/openstack.k-orc.cloud_images.yaml" }}
{{- end }}
{{- range $files }}
{{- $labels := include "osimage.labels" $ | fromYaml }}
{{- $metadata := dict "labels" $labels "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ mergeOverwrite ($.Files.Get . | fromYaml) (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
