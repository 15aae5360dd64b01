#!/bin/sh
# fetch.sh VERSION GROUP
# Takes the programs and container images from the node image that the host has attached.
set -eu
PATH=/usr/local/bin:$PATH
stage=/var/lib/provisioner/upgrade/$1
disk=/dev/disk/by-id/virtio-node-image
if [ -z "${PRIVATE:-}" ]; then
    mkdir -p "$stage"
    # With namespaces of its own, no mount and no process outlives this script, however it ends.
    PRIVATE=1 exec flock "$stage" unshare --mount --pid --fork --kill-child --mount-proc sh "$0" "$@"
fi
[ -e "$stage/fetched" ] && exit 0

tries=120
until [ -e $disk ]; do
    [ $((tries -= 1)) -gt 0 ] || { echo "the node image did not appear as $disk"; exit 1; }
    sleep 1
done
udevadm settle
mount -t tmpfs scratch /mnt
cd /mnt
mkdir image upper work root
for device in $(lsblk -nlpo NAME "$(readlink -f $disk)"); do
    # The image's file system may have the same UUID as the node's own, which XFS objects to.
    mount -o ro "$device" image 2>/dev/null || mount -o ro,nouuid "$device" image 2>/dev/null || continue
    [ -e image/etc/kubernetes/baked-images ] && break
    umount image
done
case $2 in
    workers) wanted='/(kube-proxy|coredns|pause):' ;;
    etcd) wanted='/(etcd|pause):' ;;
    *) wanted=. ;;
esac
images=$(grep -E "$wanted" image/etc/kubernetes/baked-images)
cp image/usr/local/bin/kube* "$stage"

# Only containerd can tell which manifest has which name, so a second one runs on the image's store.
content=io.containerd.content.v1.content
cp -a image/var/lib/containerd/io.containerd.metadata.v1.bolt root
mkdir root/$content
mount -t overlay store -o lowerdir=image/var/lib/containerd/$content,upperdir=upper,workdir=work root/$content
cat >config.toml <<END
version = 3
disabled_plugins = [
  'io.containerd.grpc.v1.cri', 'io.containerd.cri.v1.images', 'io.containerd.cri.v1.runtime', 'io.containerd.nri.v1.nri'
]
imports = []
END
containerd --config config.toml --root /mnt/root --state /mnt/state --address /mnt/socket --log-level error &
tries=120
until [ -S socket ]; do
    [ $((tries -= 1)) -gt 0 ] || { echo "containerd did not start on the node image's store"; exit 1; }
    sleep 1
done
ctr --address /mnt/socket --connect-timeout 2m -n k8s.io images ls >listing

# A node image of the first release may lack a layer that an image pulled earlier has in another compression.
# containerd does not miss that layer once it has unpacked the earlier image, so all are taken, in the bake's order.
ctr --address /mnt/socket -n k8s.io images check | awk '$4 == "incomplete" { print $1 }' >incomplete
if echo "$images" | grep -qxFf incomplete; then
    images=$(cat image/etc/kubernetes/baked-images)
fi

# The store is laid out as an OCI archive is. `ctr images export` would fetch it in one request per 32 KiB.
store=image/var/lib/containerd/$content
blobs_of() {
    blob=blobs/sha256/${1#sha256:}
    [ -e "$store/$blob" ] || return 0 # another platform's, or a layer that the bake has skipped
    echo "$blob"
    if [ "$(head -c 1 "$store/$blob" | tr -d '\0')" = '{' ] && grep -q schemaVersion "$store/$blob"; then
        grep -oE 'sha256:[0-9a-f]{64}' "$store/$blob" | while read -r child; do
            blobs_of "$child"
        done
    fi
}
entries=
for name in $images; do
    awk -v name="$name" '$1 == name { print $2, $3 }' listing >entry
    read -r type digest <entry || { echo "the node image lacks $name"; exit 1; }
    size=$(stat -c %s "$store/blobs/sha256/${digest#sha256:}")
    entries="$entries,{\"mediaType\": \"$type\", \"digest\": \"$digest\", \"size\": $size,
        \"annotations\": {\"io.containerd.image.name\": \"$name\"}}"
    blobs_of "$digest" >>needed
done
echo "{\"schemaVersion\": 2, \"manifests\": [${entries#,}]}" >index.json
echo '{"imageLayoutVersion": "1.0.0"}' >oci-layout
ctr -n k8s.io content ls --quiet | sed 's|sha256:|blobs/sha256/|' >present
sort -u needed | grep -vxFf present >missing || :
tar -cb 2048 -f - oci-layout index.json -C "$store" -T /mnt/missing |
    ctr -n k8s.io images import --local --platform linux/amd64 --label io.cri-containerd.pinned=pinned - || {
    [ ! -s incomplete ] || echo "the node image lacks a layer of $(grep -xFf incomplete image/etc/kubernetes/baked-images |
        xargs); bake it anew with \`provisioner image build CLUSTER-FILE\` for Kubernetes $1, and upgrade again"
    exit 1
}
echo "$images" >"$stage/images"
sync
touch "$stage/fetched"
