# CAPO machines that boot the OpenStackImage in capo-node.yaml, which must be in the same namespace.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackMachineTemplate
metadata:
  name: workers
spec:
  template:
    spec:
      flavor: m1.large
      image:
        imageRef: {name: node-v1.36}
