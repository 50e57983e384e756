#!/bin/sh
# Stands in for a compiler, so that civguard's flags reach a build that ignores CFLAGS.
# They go last, where they overrule the build's own.
own_path=@PATH@
PATH=$own_path
links=yes
for argument; do
    shift
    case $argument in
    -c | -E | -S | -M | -MM | -fsyntax-only) links= ;;
    # These strip what civguard reads, or cannot be combined with a sanitizer.
    -s | -Wl,-s | -Wl,--strip-all | -Wl,-S | -Wl,--strip-debug | -gsplit-dwarf | -gz | -gz=*) continue ;;
    -static | -static-pie | -Wl,--no-undefined | -Wl,-z,defs | -Wp,-D_FORTIFY_SOURCE*) continue ;;
    esac
    set -- "$@" "$argument"
done
case " $* " in
*" -v "* | *" --version "* | *" -print-"* | *" -dump"*) [ $# -gt 1 ] || exec @COMPILER@ "$@" ;;
esac
[ -z "$links" ] || exec @COMPILER@ "$@" @FLAGS@ @LINK_FLAGS@
exec @COMPILER@ "$@" @FLAGS@
