#!/bin/sh
# Runs a workload against a server. The arguments are the commands: start, ready, workload and stop.
# The server's output goes to standard error, since it is apt to hold times and process IDs.

# For a `ready` that is a port. The kernel takes milliseconds to list its TCP sockets, and next to none to count them.
# Every tenth look is made anyway, for a system that does not count.
looks=0
# shellcheck disable=SC2317,SC2329
may_listen() {
    [ $((looks % 10)) = 9 ] && return
    for counts in /proc/net/sockstat /proc/net/sockstat6; do
        while read -r protocol _ count _; do
            case $protocol$count in TCP:[1-9]* | TCP6:[1-9]*) return 0 ;; esac
        done <"$counts"
    done
    return 1
}

sh -c "$1" >&2 &
SERVER=$!
export SERVER
until (eval "$2") >/dev/null 2>&1; do
    # A server that puts itself in the background has exited with 0.
    if [ -z "${detached-}" ] && ! kill -0 $SERVER 2>/dev/null; then
        wait $SERVER || { echo "civguard: the server exited before it was ready" >&2 && exit 125; }
        detached=yes
    fi
    looks=$((looks + 1))
    sleep 0.005
done
(eval "$3")
status=$?
(eval "$4") >/dev/null 2>&1
wait $SERVER 2>/dev/null
exit $status
