#!/bin/sh
# Runs a workload against a server. The arguments are the commands: start, ready, workload and stop.
# The server's output goes to standard error, since it is apt to hold times and process IDs.
sh -c "$1" >&2 &
SERVER=$!
export SERVER
until (eval "$2") >/dev/null 2>&1; do
    # A server that puts itself in the background has exited with 0.
    if [ -z "${detached-}" ] && ! kill -0 $SERVER 2>/dev/null; then
        wait $SERVER || { echo "civguard: the server exited before it was ready" >&2 && exit 125; }
        detached=yes
    fi
    sleep 0.005
done
(eval "$3")
status=$?
(eval "$4") >/dev/null 2>&1
wait $SERVER 2>/dev/null
exit $status
