# Talos from its Image Factory, which has no checksum file. To upgrade, change the version in the URL:
# the old image serves until the new one is active.
apiVersion: osimage.dev/v1alpha1
kind: OpenStackImage
metadata:
  name: talos
spec:
  cloudCredentialsRef: {secretName: cloud, cloudName: openstack}
  resource:
    properties:
      architecture: x86_64
      operatingSystem: {distro: talos}
    content:
      diskFormat: raw
      download:
        url: https://factory.talos.dev/image/376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba/v1.11.1/openstack-amd64.raw.xz
        decompress: xz
