---
# Starting a unit that is already running waits for it, which is how a second deploy takes over.
# This uses no module, because starting Python would take the CPU from a control plane that needs it.
- name: Run kubeadm
  ansible.builtin.raw: |
    [ -e /var/lib/provisioner/kubeadm-done ] && exit 0
    log=/var/log/provisioner-kubeadm.log
    systemctl start provisioner-kubeadm.service 2>/dev/null && exec cat $log
    cat $log
    grep -F '[ERROR ' $log || grep -iE -A4 '^error' $log || tail -n 5 $log
    exit 1
  register: kubeadm_run
  changed_when: kubeadm_run.stdout | trim | length > 0
