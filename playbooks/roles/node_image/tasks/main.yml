---
- name: Install the distribution's packages
  ansible.builtin.import_role:
    name: packages

- name: Prepare the system
  ansible.builtin.import_role:
    name: base
    tasks_from: install

- name: Install the balancer
  ansible.builtin.import_role:
    name: load_balancer
    tasks_from: install

- name: Install the pod network
  ansible.builtin.import_role:
    name: pod_network
    tasks_from: install
  vars:
    pod_network_source: "{{ base_seed_folder }}"

- name: Install the kubelet
  ansible.builtin.import_role:
    name: kubelet
    tasks_from: install
  vars:
    kubelet_source: "{{ base_seed_folder }}"

- name: Install kubeadm
  ansible.builtin.import_role:
    name: kubeadm
    tasks_from: install
  vars:
    kubeadm_source: "{{ base_seed_folder }}"

- name: Install containerd
  ansible.builtin.import_role:
    name: containerd
    tasks_from: install
  vars:
    containerd_source: "{{ base_seed_folder }}"
    containerd_sandbox_image: "{{ kubeadm_images.stdout_lines | select('search', '/pause:') | first }}"

- name: Start containerd
  ansible.builtin.meta: flush_handlers

- name: Pull kubeadm's images
  ansible.builtin.import_role:
    name: kubeadm
    tasks_from: pull
