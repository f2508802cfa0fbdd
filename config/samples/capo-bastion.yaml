# A CAPO cluster whose bastion boots the OpenStackImage in ubuntu.yaml, which must be in the same namespace.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackCluster
metadata:
  name: example
spec:
  identityRef: {name: cloud, cloudName: openstack}
  managedSubnets:
  - cidr: 10.6.0.0/24
  bastion:
    enabled: true
    spec:
      flavor: m1.small
      image:
        imageRef: {name: ubuntu-24.04}
