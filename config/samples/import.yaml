# Refers to the newest of the cloud's own Ubuntu images, and never changes it.
apiVersion: osimage.dev/v1alpha1
kind: OpenStackImage
metadata:
  name: provider-ubuntu
spec:
  cloudCredentialsRef: {secretName: cloud, cloudName: openstack}
  managementPolicy: unmanaged
  import:
    filter:
      visibility: public
      properties: {os_distro: ubuntu, os_version: "24.04"}
      mostRecent: true
