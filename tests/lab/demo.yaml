# The demo fills in URL and DIGEST.
apiVersion: osimage.dev/v1alpha1
kind: OpenStackImage
metadata:
  name: demo
spec:
  cloudCredentialsRef: {secretName: cloud, cloudName: openstack}
  resource:
    tags: [demo]
    properties:
      hardware: {diskBus: virtio}
    content:
      diskFormat: raw
      download:
        url: URL
        decompress: xz
        hash: {algorithm: sha256, value: "DIGEST"}
