#!/bin/sh
# unpack.sh DATA-FOLDER NAME ADDRESS MEMBERS TOKEN BUMP
# Makes DATA-FOLDER/restored from the backup that the host has sent, with the etcd image's own tool.
set -eu
PATH=/usr/local/bin:$PATH
image=$(sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml)
# Kubernetes' images of etcd 3.5 have no etcdutl, and from 3.6 etcdctl cannot restore.
case $image in
    *:3.5.* | *:v3.5.*) tool=etcdctl ;;
    *) tool=etcdutl ;;
esac
mkdir -p /var/lib/provisioner/etcd "$1"
mv /var/lib/provisioner/etcd-backup.db /var/lib/provisioner/etcd/backup.db
trap 'rm -rf /var/lib/provisioner/etcd' EXIT
ctr -n k8s.io run --rm --mount type=bind,src=/var/lib/provisioner/etcd,dst=/work,options=rbind:rw \
    "$image" "restore-$5" $tool snapshot restore /work/backup.db --data-dir "/work/$5" \
    --name "$2" --initial-advertise-peer-urls "https://$3:2380" --initial-cluster "$4" \
    --initial-cluster-token "$5" --bump-revision "$6" --mark-compacted </dev/null
rm -rf "$1/restored"
mv "/var/lib/provisioner/etcd/$5" "$1/restored"
sync
