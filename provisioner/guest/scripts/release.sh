#!/bin/sh
# release.sh HOLD POD-UID...
# Lets the kubelet reach the API server again, and has it start the containers of these pods anew.
set -eu
PATH=/usr/local/bin:$PATH
hold=$1
shift
systemctl stop kubelet

running() {
    ctr -n k8s.io tasks ls | grep -F "$ids" | sed -En 's/^[^ ]+ +([0-9]+) +RUNNING.*/\1/p'
}

for uid; do
    set -- "$@" "labels.\"io.kubernetes.pod.uid\"==$uid,labels.\"io.cri-containerd.kind\"==container"
    shift
done
if [ $# -gt 0 ] && ids=$(ctr -n k8s.io containers ls --quiet "$@") && [ -n "$ids" ]; then
    running | xargs -r kill -TERM 2>/dev/null || :
    tries=20
    while pids=$(running) && [ -n "$pids" ]; do
        [ $((tries -= 1)) -gt 0 ] || echo "$pids" | xargs kill -KILL 2>/dev/null || :
        sleep 0.5
    done
fi
sed -i "s|$hold||" /etc/kubernetes/kubelet.conf
sync /etc/kubernetes/kubelet.conf /etc/kubernetes
systemctl start kubelet
