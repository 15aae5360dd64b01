#!/bin/sh
# stop.sh CONTAINER...
# Stops the kubelet, and these containers of kube-system. The kubelet starts them again when it is back.
set -eu
PATH=/usr/local/bin:$PATH
systemctl stop kubelet
names=$(echo "$*" | tr ' ' '|')
filter='labels."io.kubernetes.pod.namespace"==kube-system,labels."io.kubernetes.container.name"'
ids=$(ctr -n k8s.io containers ls --quiet "$filter~=\"^($names)\$\"")
[ -n "$ids" ] || exit 0
# etcd and all the others are made to survive this, and would take a minute to end politely.
pids=$(ctr -n k8s.io tasks ls | grep -F "$ids" | sed -En 's/^[^ ]+ +([0-9]+) +RUNNING.*/\1/p')
for pid in $pids; do
    kill -KILL "$pid" 2>/dev/null || :
done
for pid in $pids; do
    while [ -e "/proc/$pid" ]; do sleep 0.2; done
done
