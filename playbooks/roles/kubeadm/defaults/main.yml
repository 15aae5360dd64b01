---
kubeadm_action: ""
kubeadm_etcd_folder: /var/lib/etcd
kubeadm_configuration: ""
kubeadm_patches: {}
kubeadm_certificates: {}
kubeadm_keys: {}
kubeadm_standalone_kubelet: ""
kubeadm_kubelet_credentials: {}
kubeadm_kubelet_certificate_folder: /var/lib/kubelet/pki
