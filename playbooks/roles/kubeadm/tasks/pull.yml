---
- name: Pull the container images
  ansible.builtin.command:
    cmd: >-
      /usr/local/bin/kubeadm config images pull --kubernetes-version=v{{ kubeadm_version | quote }}
      --cri-socket=unix:///run/containerd/containerd.sock
    creates: /etc/kubernetes/baked-images

# A pull skips a layer that containerd has unpacked for another image, even if that one came in another compression.
# The image then runs, but its file for that layer is missing, so an upgrade could not copy it out.
- name: Find the container images that are complete
  ansible.builtin.command:
    argv: &check [/usr/local/bin/ctr, --namespace, k8s.io, images, check, --quiet]
  register: kubeadm_complete_images
  changed_when: false

# A fetch replaces the image's labels, so it restores the one that a pull has set.
- name: Fetch the layers that the pull has skipped
  ansible.builtin.command:
    cmd: >-
      /usr/local/bin/ctr --namespace k8s.io content fetch --hosts-dir /etc/containerd/certs.d --skip-metadata
      --label io.cri-containerd.image=managed {{ item | quote }}
  loop: "{{ kubeadm_images.stdout_lines | reject('in', kubeadm_complete_images.stdout_lines) }}"
  changed_when: true

- name: Check the container images again
  ansible.builtin.command:
    argv: *check
  register: kubeadm_complete_images
  changed_when: false

- name: Refuse a container image that is incomplete
  ansible.builtin.fail:
    msg: "containerd lacks a part of {{ incomplete | join(', ') }}; check that the registry or its mirror has every layer"
  vars:
    incomplete: "{{ kubeadm_images.stdout_lines | reject('in', kubeadm_complete_images.stdout_lines) }}"
  when: incomplete | length > 0

# The kubelet would otherwise delete them when the disk fills, and an air-gapped node could not pull them again.
- name: Pin the container images
  ansible.builtin.command:
    cmd: xargs -I IMAGE /usr/local/bin/ctr --namespace k8s.io images label IMAGE io.cri-containerd.pinned=pinned
    stdin: "{{ kubeadm_images.stdout }}"
    creates: /etc/kubernetes/baked-images

# An upgrade reads from this list which images to copy out of the node image.
- name: List the container images
  file_set:
    files:
      - path: /etc/kubernetes/baked-images
        content: "{{ kubeadm_images.stdout }}\n"
