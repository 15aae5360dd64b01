---
- name: Make a cloud image into a node image
  hosts: builders
  become: true
  gather_facts: false
  roles:
    - builder
    - node_image
    - seal
