---
# provisioner keeps the file locked until the phase has begun, and leaves it empty if the deploy has ended.
- name: Wait between two phases
  hosts: localhost
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Wait for the next phase
      ansible.builtin.raw: flock {{ file }} test -s {{ file }}
      vars:
        file: "{{ (turns_folder ~ '/' ~ turn) | quote }}"
      when: turns_folder is defined
      changed_when: false
