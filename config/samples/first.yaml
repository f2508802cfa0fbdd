# A first image. It needs your clouds.yaml in a Secret:
#   kubectl create secret generic cloud --from-file=clouds.yaml
apiVersion: osimage.dev/v1alpha1
kind: OpenStackImage
metadata:
  name: first
spec:
  cloudCredentialsRef: {secretName: cloud, cloudName: openstack}
  resource:
    content:
      diskFormat: qcow2
      download:
        url: https://download.cirros-cloud.net/0.6.3/cirros-0.6.3-x86_64-disk.img
        checksumURL: https://download.cirros-cloud.net/0.6.3/SHA256SUMS
