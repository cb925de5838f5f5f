apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: folders
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: example.com/folders
volumeBindingMode: WaitForFirstConsumer
