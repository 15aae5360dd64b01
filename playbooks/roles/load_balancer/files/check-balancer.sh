#!/bin/bash
# keepalived gives up the API address while this fails. A haproxy that hangs still accepts connections.
# shellcheck source=/dev/null
. /etc/provisioner/balancer.env
exec 3<>"/dev/tcp/127.0.0.1/$PORT" || exit 1
printf 'GET / HTTP/1.0\r\n\r\n' >&3
read -r -t "$TIMEOUT" _ status _ <&3 && [ "$status" = 200 ]
