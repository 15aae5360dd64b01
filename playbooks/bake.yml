---
- name: Make a cloud image into a node image
  hosts: builders
  become: true
  gather_facts: false
  roles:
    - node_image
    - seal
