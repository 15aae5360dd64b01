---
- name: Write the files that open the kubelet's sealed keys
  file_set:
    files: "{{ lasting + ([first] if kubeadm_action | default('') else []) }}"
  vars:
    lasting:
      - path: /usr/local/sbin/provisioner-tpm
        content: "{{ lookup('ansible.builtin.file', 'provisioner_tpm.py', rstrip=false) }}"
        executable: true
      - path: /etc/systemd/system/provisioner-tpm.service
        content: "{{ lookup('ansible.builtin.file', 'keep.service', rstrip=false) }}"
        handlers: [systemd]
      - path: /etc/systemd/system/provisioner-tpm.path
        content: "{{ lookup('ansible.builtin.file', 'keep.path', rstrip=false) }}"
        handlers: [systemd]
      - path: /etc/systemd/system/kubelet.service.d/tpm.conf
        content: "{{ lookup('ansible.builtin.file', 'kubelet.conf', rstrip=false) }}"
        handlers: [systemd]
    # Before each try, kubeadm's script copies this to the kubelet's folder, which is in memory too.
    first:
      path: /etc/provisioner/kubelet/kubelet-client.pem
      link: /run/provisioner-kubelet/kubelet-client-opened.pem
  notify: systemd
