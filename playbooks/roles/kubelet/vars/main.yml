---
kubelet_baked_files:
  - path: /etc/modules-load.d/kubernetes.conf
    content: "{{ lookup('ansible.builtin.file', 'modules.conf', rstrip=false) }}"
  - path: /etc/sysctl.d/90-kubernetes.conf
    content: "{{ lookup('ansible.builtin.file', 'sysctl.conf', rstrip=false) }}"
  - path: /etc/systemd/system/kubelet.service
    content: "{{ lookup('ansible.builtin.file', 'kubelet.service', rstrip=false) }}"
    handlers: [systemd, kubelet]
  - path: /etc/systemd/system/multi-user.target.wants/kubelet.service
    link: /etc/systemd/system/kubelet.service
