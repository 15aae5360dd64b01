---
# kubeadm reads its input once. Upgrades and renewals then change the node, so the input is not checked for drift.
- name: Write kubeadm's files
  file_set:
    files: "{{ (input if kubeadm_action else []) + kubeadm_baked_files }}"
  vars:
    input: "{{ settings + patches + certificates + private_keys + ([kubelet] if kubeadm_action == 'etcd' else credentials) }}"
    # Without `string`, ansible-core before 2.19 would take text that is JSON for data.
    settings:
      - path: /etc/provisioner/kubeadm.env
        content: "{{ lookup('ansible.builtin.template', 'kubeadm.env.j2') }}"
      - path: /etc/kubernetes/kubeadm-config.yaml
        secret: "{{ kubeadm_configuration | string }}"
    kubelet:
      path: /etc/provisioner/kubelet.yaml
      content: "{{ kubeadm_standalone_kubelet | string }}"
    patches: >-
      {{ kubeadm_patches | dict2items('path', 'content') | map('combine', {'folder': '/etc/kubernetes/patches'}) }}
    # The script copies these to kubeadm's own folder before each try, because a reset empties that.
    certificates: >-
      {{ kubeadm_certificates | dict2items('path', 'content') | map('combine', {'folder': '/etc/provisioner/pki'}) }}
    private_keys: >-
      {{ kubeadm_keys | dict2items('path', 'secret') | map('combine', {'folder': '/etc/provisioner/pki'}) }}
    credentials: >-
      {{ kubeadm_kubelet_credentials | dict2items('path', 'secret') | map('combine', {'folder': '/etc/provisioner/kubelet'}) }}
  notify: systemd
