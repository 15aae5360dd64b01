---
# With --check --diff, this shows how the nodes have drifted. See docs/roles.md.
- name: Give each node its files
  hosts: all
  become: true
  gather_facts: false
  pre_tasks:
    - name: Read the node's variables
      ansible.builtin.import_tasks: tasks/read-variables.yml
  # A role's condition also applies to its handlers, which another role may notify.
  roles:
    - role: base
    - role: containerd
      when: "'load_balancers' not in group_names"
    - role: kubelet
      when: "'load_balancers' not in group_names"
    - role: kubeadm
      when: "'load_balancers' not in group_names"
    - role: pod_network
      when: pod_network_node_range is defined
    - role: load_balancer
      when: load_balancer_servers is defined
  # These are includes, so that their tasks show only in the progress of a node that needs them.
  tasks:
    - name: Trust the cluster's CAs
      ansible.builtin.include_role:
        name: trust
      when: trust_certificates | default([]) | length > 0

    - name: Let the node open its sealed keys
      ansible.builtin.include_role:
        name: attestation
      when: attestation_enabled | default(false)

    - name: Give a dual-stack node its settings
      ansible.builtin.include_role:
        name: ipv6
      when: ipv6_forwarding | default(false)

    - name: Adapt the node to emulation
      ansible.builtin.include_role:
        name: emulation
      when: emulation_timer_slack is defined
