kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  # hack/cluster makes this folder beside the kubeconfig. A test can name an issuer of tokens there.
  - {role: control-plane, extraMounts: [{hostPath: authentication, containerPath: /authentication}]}
  - {role: worker}
  - {role: worker}
# A busy machine must not take the control plane down. So etcd writes to memory, which a node's /tmp
# is, and the controllers have no lease that they could fail to renew.
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    etcd: {local: {dataDir: /tmp/etcd}}
    controllerManager: {extraArgs: {leader-elect: "false"}}
    scheduler: {extraArgs: {leader-elect: "false"}}
    apiServer:
      extraArgs: {authentication-config: /authentication/config.yaml}
      extraVolumes: [{name: authentication, hostPath: /authentication, mountPath: /authentication, readOnly: true}]
