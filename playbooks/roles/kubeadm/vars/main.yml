---
kubeadm_baked_files:
  - path: /usr/local/sbin/provisioner-kubeadm
    content: "{{ lookup('ansible.builtin.file', 'kubeadm.sh', rstrip=false) }}"
    executable: true
  - path: /etc/systemd/system/provisioner-kubeadm.service
    content: "{{ lookup('ansible.builtin.file', 'kubeadm.service', rstrip=false) }}"
    handlers: [systemd]
