#!/bin/sh
# Runs on a clone's source. From the first line of input until the input ends, the disk has cloud-init turned on,
# so that a copy made meanwhile takes its name, address and keys from the seed that it boots with.
set -eu
flag=/etc/cloud/cloud-init.disabled
# The run for an earlier clone may still be turning it off.
exec 9</etc/cloud
flock 9
trap 'touch $flag; sync /etc/cloud' EXIT
trap exit HUP PIPE TERM
while read -r _; do
    rm -f $flag
    sync
    echo ready
done
