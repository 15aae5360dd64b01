---
- name: Write the settings for emulation
  file_set:
    files: "{{ lingering + ([] if 'load_balancers' in group_names else kubernetes) }}"
  vars:
    # Otherwise every SSH login waits for the user's service manager to start.
    lingering: >-
      {{ dict.fromkeys(emulation_lingering_users, '') | dict2items('path', 'content')
      | map('combine', {'folder': '/var/lib/systemd/linger'}) }}
    kubernetes:
      - path: /etc/systemd/system/containerd.service.d/emulation.conf
        content: "{{ lookup('ansible.builtin.template', 'scheduling.conf.j2') }}"
        handlers: [systemd, containerd]
      - path: /etc/systemd/system/kubelet.service.d/emulation.conf
        content: "{{ lookup('ansible.builtin.template', 'scheduling.conf.j2') }}"
        handlers: [systemd, kubelet]
      - path: /etc/systemd/system/provisioner-kubeadm.service.d/emulation.conf
        content: "{{ lookup('ansible.builtin.template', 'kubeadm.conf.j2') }}"
        handlers: [systemd]
  notify: [systemd, containerd, kubelet]
