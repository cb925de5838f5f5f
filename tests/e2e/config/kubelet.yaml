apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 10.244.0.1
authentication:
  x509:
    clientCAFile: /var/lib/kubernetes/pki/ca.crt
authorization:
  mode: AlwaysAllow
resolvConf: ""
clusterDNS: [10.244.0.1]
clusterDomain: cluster.local

# These leave the machine's cgroups and folders alone.
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins

# These let it run on any machine.
failSwapOn: false
failCgroupV1: false
evictionHard:
  memory.available: 1Mi
# No image could be pulled again.
imageGCHighThresholdPercent: 100
