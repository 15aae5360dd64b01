---
- name: Give the upgrade the script that stops the control plane
  ansible.builtin.copy:
    src: "{{ role_path | dirname }}/restart/files/stop.sh"
    dest: /var/lib/provisioner/upgrade/{{ upgrade_version }}/stop.sh
    mode: "0600"

- name: Run kubeadm upgrade
  ansible.builtin.script:
    cmd: >-
      upgrade.sh {{ [upgrade_version, upgrade_step, upgrade_configuration, upgrade_etcd_patch]
      | map('quote') | join(' ') }}
    creates: /var/lib/provisioner/upgrade/{{ upgrade_version }}/done
