---
- name: Pull the container images
  ansible.builtin.command:
    cmd: >-
      /usr/local/bin/kubeadm config images pull --kubernetes-version=v{{ kubeadm_version | quote }}
      --cri-socket=unix:///run/containerd/containerd.sock
    creates: /etc/kubernetes/baked-images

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
