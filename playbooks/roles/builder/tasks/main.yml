---
# Whatever may hold a login lies under /run, as a deleted file could still be read from the image's free blocks.
- name: Write the builder's proxy
  file_set:
    files:
      - path: /run/provisioner/proxy.env
        secret: "{{ lookup('ansible.builtin.template', 'proxy.env.j2') if builder_proxy else '' }}"
      # Ansible's `environment` would put the login on a command line, on the host too, and in sudo's log.
      - path: /etc/sudoers.d/provisioner-builder
        secret: "Defaults env_file=/run/provisioner/proxy.env\n"
      - path: /run/systemd/system/containerd.service.d/with-builder.conf
        content: "[Service]\nEnvironmentFile=/run/provisioner/proxy.env\n"
      - path: /run/provisioner/certs.d/README
        content: "The builder's registry mirrors.\n"
      - path: /etc/containerd/certs.d
        link: /run/provisioner/certs.d

- name: Trust the cluster's CAs
  ansible.builtin.include_role:
    name: trust
  when: trust_certificates | length > 0

- name: Put the CAs into effect
  ansible.builtin.meta: flush_handlers
