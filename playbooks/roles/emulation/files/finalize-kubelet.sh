#!/bin/sh
# Does the work of kubeadm's phase kubelet-finalize, but does not restart the kubelet while the control plane
# is at its busiest. It points kubelet.conf at the certificate that the kubelet rotates.
#
# The running kubelet already uses that certificate, so the edit is for its next start. Until then, only its
# requests for renewal use the first one, which lasts as long as those that `certs --renew` restarts it for.
set -eu
folder=$(sed -n 's|.*--cert-dir=\([^ "]*\).*|\1|p' /var/lib/kubelet/kubeadm-flags.env)
: "${folder:=/var/lib/kubelet/pki}"
rotated=$folder/kubelet-client-current.pem
[ ! -e "$rotated" ] || sed -i -E "s#(client-(certificate|key))-data: .*#\1: $rotated#" /etc/kubernetes/kubelet.conf
