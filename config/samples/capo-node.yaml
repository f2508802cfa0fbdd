# A Cluster API node image, as OSISM builds them. It does not poll: a node's Kubernetes version has to match its
# Machine's, so give each version an object of its own.
apiVersion: osimage.dev/v1alpha1
kind: OpenStackImage
metadata:
  name: node-v1.36
spec:
  cloudCredentialsRef: {secretName: cloud, cloudName: openstack}
  resource:
    name: ubuntu-2404-kube-v1.36
    properties:
      architecture: x86_64
      minDiskGB: 20
      operatingSystem: {distro: ubuntu, version: "24.04"}
    content:
      diskFormat: qcow2
      download:
        url: https://nbg1.your-objectstorage.com/osism/openstack-k8s-capi-images/ubuntu-2404-kube-v1.36/ubuntu-2404-kube-v1.36.qcow2
        checksumURL: https://nbg1.your-objectstorage.com/osism/openstack-k8s-capi-images/ubuntu-2404-kube-v1.36/ubuntu-2404-kube-v1.36.qcow2.CHECKSUM
