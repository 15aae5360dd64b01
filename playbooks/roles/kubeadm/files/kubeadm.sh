#!/bin/sh
# Runs kubeadm to its end, once. kubeadm cannot resume, so a run that did not finish is undone before the next.
#
# kubeadm.env sets ACTION (init, join-control-plane, join or etcd), ETCD_FOLDER and KUBELET_PKI.
set -eu
state=/var/lib/provisioner
config=/etc/kubernetes/kubeadm-config.yaml
invitation=/run/provisioner-invitation
[ -e $state/kubeadm-done ] && exit 0
# shellcheck source=/dev/null
. /etc/provisioner/kubeadm.env
mkdir -p $state

copy_certificates() {
    mkdir -p /etc/kubernetes/pki
    cp -a /etc/provisioner/pki/. /etc/kubernetes/pki
}

# The kubelet finds these as if it had asked for them itself, so it waits for no signer.
copy_kubelet_certificates() {
    mkdir -p "$KUBELET_PKI" || return
    for file in /etc/provisioner/kubelet/*.pem; do
        name=$(basename "$file" .pem)
        cp "$file" "$KUBELET_PKI/$name-first.pem" || return
        ln -sf "$KUBELET_PKI/$name-first.pem" "$KUBELET_PKI/$name-current.pem" || return
    done
}

from_the_start() {
    if [ -e $state/kubeadm-started ]; then
        kubeadm reset --force --skip-phases remove-etcd-member --cri-socket unix:///run/containerd/containerd.sock || return
        # etcd's folder may be a mount point, so only what etcd has put in it is removed.
        rm -rf /var/log/pods/* ${ETCD_FOLDER:+"$ETCD_FOLDER/member"}
    fi
    touch $state/kubeadm-started
    sync $state/kubeadm-started $state
    [ "$ACTION" = join ] || copy_certificates || return
    copy_kubelet_certificates || return
    if [ "$ACTION" = init ]; then
        cp /etc/provisioner/kubelet/kubelet.conf /etc/kubernetes/kubelet.conf || return
        kubeadm init --config $config --skip-token-print
    else
        kubeadm join --config $config
    fi
}

only_addons() {
    kubeadm init phase addon all --config $config
}

# kubeadm gives each request a fixed 10 s, and repeats only some. A starting API server on a busy host can
# take longer. The add-ons come last, and are the one phase that can simply be run again.
run_kubeadm() {
    tries=$1
    step=from_the_start
    until $step; do
        tries=$((tries - 1))
        error=$(grep '^error' /var/log/provisioner-kubeadm.log | tail -n 1)
        case $tries:$error in
            0:*) exit 1 ;;
            *"phase addon/"*) step=only_addons ;;
            *Client.Timeout*) ;;
            *) exit 1 ;;
        esac
    done
}

case $ACTION in
    init | join) run_kubeadm 4 ;;
    join-control-plane)
        # Resetting a node that etcd counts on could cost the quorum. Only `deploy` knows that its member is out,
        # and then leaves this file, which is good for one try.
        [ -e $invitation ] || { echo "error: run provisioner deploy to join this node"; exit 1; }
        trap 'rm -f $invitation' EXIT
        run_kubeadm 1
        ;;
    etcd)
        # etcd runs as a static pod, under a kubelet that belongs to no cluster.
        copy_certificates
        kubeadm init phase etcd local --config $config
        mkdir -p /var/lib/kubelet
        cp /etc/provisioner/kubelet.yaml /var/lib/kubelet/config.yaml
        ;;
esac

rm -f $invitation
sync
touch $state/kubeadm-done
sync $state/kubeadm-done $state
[ "$ACTION" != etcd ] || systemctl start kubelet
