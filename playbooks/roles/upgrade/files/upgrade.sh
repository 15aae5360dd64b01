#!/bin/sh
# upgrade.sh VERSION apply|node|etcd CONFIGURATION ETCD-PATCH
set -eu
PATH=/usr/local/bin:$PATH
stage=/var/lib/provisioner/upgrade/$1
log=/var/log/provisioner-upgrade.log

# As a unit, kubeadm outlives the command that started it. The lock makes a second run wait for the first.
if [ -z "${IN_UNIT:-}" ]; then
    install -m 700 "$0" "$stage/run"
    systemd-run --quiet --wait --collect -E IN_UNIT=1 -E HOME=/root -p StandardOutput=append:$log \
        flock "$stage" sh "$stage/run" "$@" && exit 0
    tail -n 6 $log
    exit 1
fi
[ -e "$stage/done" ] && exit 0

put_in_place() {
    for program; do
        cp "$stage/$program" "/usr/local/bin/$program.new"
        sync "/usr/local/bin/$program.new"
        mv "/usr/local/bin/$program.new" "/usr/local/bin/$program"
    done
}

put_in_place kubeadm
printf '%s\n' "$3" >"$stage/config.yaml"
patch=/etc/kubernetes/patches/etcd-flags+json.json
[ ! -e $patch ] || printf '%s\n' "$4" >$patch
case $2 in
    apply) kubeadm upgrade apply "v$1" --config "$stage/config.yaml" --yes ;;
    node) kubeadm upgrade node --config "$stage/config.yaml" ;;
    etcd)
        sed -i "s/\"kubernetesVersion\": \".*\"/\"kubernetesVersion\": \"v$1\"/" /etc/kubernetes/kubeadm-config.yaml
        kubeadm init phase etcd local --config /etc/kubernetes/kubeadm-config.yaml
        ;;
esac
put_in_place kubelet kubectl
# A kubelet of another version gives static pods new IDs, and so replaces them some time after its start.
# They are stopped now, or the cluster could pass for Ready on the old ones and then lose them.
sh "$stage/stop.sh" etcd kube-apiserver kube-controller-manager kube-scheduler
systemctl start kubelet

# The old version's images may now be collected, but for the pause image, which containerd goes on using.
grep -vxFf "$stage/images" /etc/kubernetes/baked-images | grep -v /pause: | while read -r image; do
    ctr -n k8s.io images label "$image" io.cri-containerd.pinned= >/dev/null || :
done
cp "$stage/images" /etc/kubernetes/baked-images
sync
touch "$stage/done"
sync "$stage/done" "$stage"
rm "$stage"/kube*
