---
# Three phases of a new cluster's deploy in one run, because Ansible takes a second to start and to log in.
- name: Wait until the nodes have booted
  ansible.builtin.import_playbook: wait-for-turn.yml
  vars: {turn: configure.yml}

- name: Give each node its files
  ansible.builtin.import_playbook: configure.yml

- name: Wait for the phase control-plane
  ansible.builtin.import_playbook: wait-for-turn.yml
  vars: {turn: init.yml}

- name: Start the control plane
  ansible.builtin.import_playbook: init.yml

- name: Wait for the phase join
  ansible.builtin.import_playbook: wait-for-turn.yml
  vars: {turn: join.yml}

- name: Join the workers
  ansible.builtin.import_playbook: join.yml
  vars: {joining: workers}
