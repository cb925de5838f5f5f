# kubeadm only writes the certificates and kubeconfigs.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: 10.244.0.1
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
# Without a version, kubeadm asks the internet for one.
kubernetesVersion: v1.34.3
certificatesDir: /var/lib/kubernetes/pki
encryptionAlgorithm: ECDSA-P256
networking:
  serviceSubnet: 10.96.0.0/24
