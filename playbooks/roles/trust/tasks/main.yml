---
- name: Write the trusted CAs
  file_set:
    files: "{{ [index] + trust_files }}"
  vars:
    # Through this list a CA that is no longer wanted is deleted, and none of the user's.
    index:
      path: /etc/provisioner/trusted-cas
      content: "{% for file in trust_files %}{{ file.path }}\n{% endfor %}"
      index: true
      handlers: [trust]
  notify: trust
