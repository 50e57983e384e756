#!/bin/sh
# Stands in for a compiler, so that civguard's flags reach a build that ignores CFLAGS.
# They go last, where they overrule the build's own.
own_path=@PATH@
PATH=$own_path
links=yes
# A module for a WebAssembly sandbox is compiled as the build asks. Its translation to C gets the flags.
case " $* " in
*" --target=wasm"* | *" -target wasm"*)
    for argument; do
        shift
        case $argument in -fsanitize=address | -fpatchable-function-entry=* | -fcf-protection=none | -Wl,--build-id) continue ;; esac
        set -- "$@" "$argument"
    done
    exec @COMPILER@ "$@"
    ;;
esac
linked=${0%/*}/linked.o
for argument; do
    shift
    case $argument in
    -m32 | -mx32 | -r) linked= ;;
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
[ -z "$links" ] || [ ! -f "$linked" ] || set -- "$@" -Xlinker "$linked" -Wl,--undefined=civguard_canary_code
[ -z "$links" ] || exec @COMPILER@ "$@" @FLAGS@ @LINK_FLAGS@
exec @COMPILER@ "$@" @FLAGS@
