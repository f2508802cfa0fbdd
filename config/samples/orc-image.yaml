# ORC's own kind, as an e2e suite applies it: detached, so that later runs find the image and download nothing.
apiVersion: openstack.k-orc.cloud/v1alpha1
kind: Image
metadata:
  name: cirros
spec:
  cloudCredentialsRef: {secretName: cloud, cloudName: openstack}
  managedOptions: {onDelete: detach}
  resource:
    name: cirros-0.6.3
    content:
      diskFormat: qcow2
      download:
        url: https://download.cirros-cloud.net/0.6.3/cirros-0.6.3-x86_64-disk.img
