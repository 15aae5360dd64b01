---
- name: Write the pod network's files
  file_set:
    files: "{{ pod_network_baked_files + own }}"
  vars:
    dual: "{{ pod_network_ipv6 is defined }}"
    conflist:
      cniVersion: 1.0.0
      name: provisioner
      plugins:
        - type: ptp
          ipMasq: false
          ipam:
            type: host-local
            dataDir: /run/cni-ipam
            ranges: "{{ [[{'subnet': pod_network_node_range}]] + ([[{'subnet': pod_network_ipv6.node_range}]] if dual else []) }}"
            routes: "{{ [{'dst': '0.0.0.0/0'}] + ([{'dst': '::/0'}] if dual else []) }}"
        - type: portmap
          capabilities: {portMappings: true}
    own:
      - path: /etc/cni/net.d/10-provisioner.conflist
        content: "{{ conflist | to_nice_json(indent=2, sort_keys=false) }}"
      - path: /etc/provisioner/masquerade.nft
        content: "{{ lookup('ansible.builtin.template', 'masquerade.nft.j2') }}"
        handlers: [masquerade]
      - path: /etc/systemd/system/multi-user.target.wants/provisioner-masquerade.service
        link: /etc/systemd/system/provisioner-masquerade.service
        handlers: [masquerade]
  notify: [systemd, masquerade]
