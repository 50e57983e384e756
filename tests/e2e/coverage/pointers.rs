//! Crossings that go through pointers to functions, in both directions.

use super::{project, sites};

#[test]
fn an_interface_function_is_followed_through_the_victims_pointers() {
    let head = "int lib_int(void);\nint own(void);\nstatic int t[16];\ntypedef int (*get)(void);\n\
        struct ops { const char *name; get read, other; };\n";
    for code in [
        "int f(void) { get g = lib_int; return t[g()]; }",
        "int f(int a) { get g; g = a ? own : &lib_int; return t[(*g)()]; }",
        "static get g = lib_int;\nint f(void) { return t[g()]; }",
        "get g;\nvoid init(void) { g = lib_int; }\nint f(void) { return t[g()]; }",
        "static get all[] = { own, lib_int };\nint f(int i) { return t[all[i]()]; }",
        "struct ops o = { \"a\", lib_int, own };\nint f(struct ops *p) { return t[p->read()]; }\n\
         int quiet(struct ops *p) { return t[p->other()]; }",
        "#define OPS(n) { #n, .read = lib_##n }\nstruct ops o[] = { OPS(int) };\nint f(int i) { return t[o[i].read()]; }",
        "int f(void) { struct ops o = { .other = own, .read = lib_int }; return t[o.read()]; }",
        "int f(get g) { return t[g()]; }\nint run(void) { return f(lib_int); }",
        "get pick(void) { return lib_int; }\nint f(void) { return t[pick()()]; }",
        "void pick(get *out) { *out = lib_int; }\nint f(void) { get g; pick(&g); return t[g()]; }",
        "void *dlsym(void *, const char *);\nint f(void *h) { get g = (get)dlsym(h, \"lib_late\"); return t[g()]; }",
        "extern get lib_hook;\nint f(void) { return t[lib_hook()]; }",
    ] {
        let unrelated = "int host(void) { get g = own; return t[g()]; }\n";
        assert_eq!(sites(&project(&[("a.c", &format!("{head}{code}\n{unrelated}"))])), ["f"], "{code}");
    }
    let files = [
        ("a.c", "int lib_int(void);\nint (*g)(void) = lib_int;\n"),
        ("b.c", "extern int (*g)(void);\nint f(int *t) { return t[g()]; }\n"),
    ];
    assert_eq!(sites(&project(&files)), ["f"]);
}

const HEADER: &str = "struct sink { unsigned long room; void (*done)(struct sink *); };\n\
    struct job { int id; struct stage { struct sink *sinks[2]; } *stage; };\n\
    struct job *lib_new(void);\nvoid lib_run(struct job *);\nvoid lib_on(void (*)(struct sink *));\n";
const CALLBACK: &str =
    "#include \"lib/lib.h\"\nstatic int t[16];\nvoid done(struct sink *s) { t[s->room] = 1; }\n";

fn callbacks(code: &str) -> Vec<String> {
    let run = "#include \"lib/lib.h\"\nvoid run(struct job *j) { lib_run(j); }\n";
    sites(&project(&[("lib/lib.h", HEADER), ("run.c", run), ("a.c", &format!("{CALLBACK}{code}\n"))]))
}

#[test]
fn a_callback_is_found_in_any_struct_that_the_attacker_reaches() {
    for code in [
        "void set(struct job *j) { j->stage->sinks[0]->done = done; }",
        "void put(struct sink *s, void (*f)(struct sink *)) { s->done = f; }\nvoid set(struct sink *s) { put(s, done); }",
        "static struct sink s = { 16, done };\nvoid set(struct job *j) { j->stage->sinks[0] = &s; }",
        "typedef struct sink sink;\nsink s = { 16, done };",
        "struct mine { struct sink pub; int more; } m = { .pub.done = done };",
        "void set(struct stage *g) { static struct sink s = { 16, &done }; g->sinks[1] = &s; }",
        "void set(struct sink *s) { *s = (struct sink){ .done = done }; }",
        "#define HOOK(s, f) ((s)->done = (f))\nvoid set(struct sink *s) { HOOK(s, done); }",
        "void on(void (*f)(struct sink *)) { lib_on(f); }\nvoid set(void) { on(done); }",
    ] {
        assert_eq!(callbacks(code), ["done"], "{code}");
    }
}

#[test]
fn a_function_that_the_attacker_cannot_reach_is_no_callback() {
    for code in [
        "struct mine { void (*done)(struct sink *); };\nvoid set(struct mine *m) { m->done = done; }",
        "void alone(void) { struct sink s = { 1, 0 }; s.done = done; s.done(&s); }",
        "static struct sink s = { 1, done };\nvoid alone(void) { s.done(&s); }",
    ] {
        assert_eq!(callbacks(code), [""; 0], "{code}");
    }
}
