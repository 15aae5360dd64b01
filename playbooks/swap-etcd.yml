---
# No node goes on to a task before all have done the one before, so old and new members never meet.
- name: Start the cluster on the data from a backup
  hosts: control_plane:etcd:workers
  any_errors_fatal: true
  become: true
  gather_facts: false
  tasks:
    - name: Stop
      ansible.builtin.import_role:
        name: restart
        tasks_from: stop
      vars:
        restart_containers: [etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kube-proxy, coredns]
    - name: Swap
      ansible.builtin.import_role:
        name: etcd_restore
    - name: Start
      ansible.builtin.import_role:
        name: restart
        tasks_from: start
