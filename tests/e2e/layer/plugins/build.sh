#!/bin/sh
# shellcheck disable=SC2086
set -e
${CC:-cc} $CFLAGS -shared -fPIC -o stamp.so stamp.c
${CC:-cc} $CFLAGS -shared -fPIC -o other.so other.c
${CC:-cc} $CFLAGS -rdynamic -o host host.c api.c -ldl
