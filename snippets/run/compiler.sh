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

# Takes the linker's next word, and sets `kept` to the words to pass on, each after a comma. A `-z` waits for its keyword.
waiting=
linker_word() {
    word=$waiting$1 waiting='' kept=
    case $word in --*) option=${word#-} ;; *) option=$word ;; esac
    case $option in
    -z | -exclude-libs) waiting=$word, ;;
    # These strip, compress or merge what civguard reads.
    -s | -S | -x | -strip-all | -strip-debug | -discard-all | -compress-debug-sections=* | -icf=*) ;;
    # A library leaves the sanitizer's symbols undefined, and a program has to export them.
    -z,defs | -zdefs | -no-undefined | -unresolved-symbols=report-all) ;;
    -exclude-libs[,=]ALL) [ -z "$is_library" ] || kept=,$word ;;
    -r | -relocatable) linked='' kept=,$word ;;
    *) kept=,$word ;;
    esac
}

preprocessor_word() {
    case $1 in -D_FORTIFY_SOURCE*) kept= ;; *) kept=,$1 ;; esac
}

# Sets `joined` to what is kept of an argument such as -Wl,a,b. It is empty if nothing is left.
filter_joined() {
    rest=${1#*,}, joined=
    while [ -n "$rest" ]; do
        case $1 in -Wl,*) linker_word "${rest%%,*}" ;; *) preprocessor_word "${rest%%,*}" ;; esac
        rest=${rest#*,} joined=$joined$kept
    done
    joined=${joined:+${1%%,*}$joined}
}

# A response file is read here only if it may hold a flag that has to go, since it can be too long for a command.
for argument; do
    shift
    if [ "${argument#@}" != "$argument" ] && [ -f "${argument#@}" ] &&
        grep -qE -e '-Wp,|-Xlinker|-gz|-gsplit|-static|strip|defs|undefined|(^|[ ,])-[sSx]($|[ ,])' "${argument#@}" &&
        words=$(xargs printf '%s\n' <"${argument#@}" 2>/dev/null); then
        while IFS= read -r word; do set -- "$@" "$word"; done <<END
$words
END
    else
        set -- "$@" "$argument"
    fi
done
case " $* " in *" -shared "*) is_library=yes ;; *) is_library= ;; esac
is_for_linker=
for argument; do
    shift
    if [ -n "$is_for_linker" ]; then
        is_for_linker='' earlier=${waiting%,}
        linker_word "$argument"
        [ -z "$kept" ] || set -- "$@" ${earlier:+-Xlinker "$earlier"} -Xlinker "$argument"
        continue
    fi
    case $argument in
    -m32 | -mx32 | -r) linked= ;;
    -c | -E | -S | -M | -MM | -fsyntax-only) links= ;;
    # These strip what civguard reads, or cannot be combined with a sanitizer.
    -s | -gsplit-dwarf | -gz | -gz=* | -static | --static | -static-pie | -zdefs) continue ;;
    -Xlinker | -z)
        is_for_linker=yes
        [ "$argument" != -z ] || waiting=-z,
        continue
        ;;
    -Wl,* | -Wp,*)
        filter_joined "$argument"
        [ -n "$joined" ] || continue
        argument=$joined
        ;;
    esac
    set -- "$@" "$argument"
done
case " $* " in
*" -v "* | *" --version "* | *" -print-"* | *" -dump"*) [ $# -gt 1 ] || exec @COMPILER@ "$@" ;;
esac
[ -z "$links" ] || [ ! -f "$linked" ] || set -- "$@" -Xlinker "$linked" -Wl,--undefined=civguard_canary_code
[ -z "$links" ] || exec @COMPILER@ "$@" @FLAGS@ @LINK_FLAGS@
exec @COMPILER@ "$@" @FLAGS@
