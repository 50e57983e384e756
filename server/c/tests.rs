//! Properties of the C front end, with gcc as the judge where there is one to ask.

use std::fmt::Write;
use std::process::Command;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::lex::Lexer;
use super::{Function, Program, Settings, Type};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() }
}

fn functions(text: &str) -> Vec<Arc<Function>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), text).unwrap();
    let program = Program::new(folder.path(), &Settings::default());
    let source = program.source("a.c").unwrap();
    source.functions().filter_map(|it| program.function_at(source, it.name_span.start)).collect()
}

/// Has gcc confirm that each expression has its value.
fn confirm(text: &str, claims: impl IntoIterator<Item = (String, i128)>) {
    let mut text = text.to_owned();
    for (expression, value) in claims {
        writeln!(text, "_Static_assert(({expression}) == {value}, \"\");").unwrap();
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, &text).unwrap();
    let output = Command::new("gcc").args(["-w", "-fsyntax-only"]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{text}\n{}", String::from_utf8_lossy(&output.stderr));
}

fn field() -> impl Strategy<Value = String> {
    let scalar =
        prop::sample::select(vec!["char", "short", "int", "long", "void *", "double", "long double"]);
    let integer = prop::sample::select(vec!["char", "short", "unsigned", "long"]);
    prop_oneof![
        scalar.clone().prop_map(|ty| format!("{ty} @")),
        (scalar, 1..5).prop_map(|(ty, length)| format!("{ty} @[{length}]")),
        (integer, 1..9).prop_map(|(ty, bits)| format!("{ty} bits_@ : {bits}")),
        Just("union { char @; long also_@; }".into()),
        Just("struct { char a; int b; } @".into()),
        Just("int (*@)(void)".into()),
    ]
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = prop::sample::select(vec!["0", "3", "0x10", "'a'", "SEVEN", "SUM", "GLUE(1, 2)", "SECOND"]);
    let operator = prop::sample::select(vec!["+", "-", "&", "|", "^", "<", "==", "&&", "||"]);
    leaf.prop_map(String::from).prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            (inner.clone(), operator.clone(), inner.clone())
                .prop_map(|(a, sign, b)| format!("{a} {sign} {b}")),
            (inner.clone(), inner.clone(), inner.clone()).prop_map(|(a, b, c)| format!("({a} ? {b} : {c})")),
            inner.clone().prop_map(|it| format!("TWICE({it})")),
            inner.clone().prop_map(|it| format!("LAST(9, {it})")),
            inner.prop_map(|it| format!("~({it})")),
        ]
    })
}

const MACROS: &str = "#define SEVEN 7\n#define SUM SEVEN + 1\n#define TWICE(x) (x * 2)\n#define GLUE(a, b) a ## b\n\
    #define LAST(a, ...) (__VA_ARGS__)\nenum { FIRST = 4, SECOND };\n";

const REAL: &str = "#define API(type) __attribute__((used)) type\n#define NAME(it) (it)->name\n\
    struct item { char *name; };\nAPI(int) first(item, n) struct item *item; int n; {\n#if WIDE\n  if (n > 2) {\n\
    #else\n  if (n > 1) {\n#endif\n    return NAME(item)[n]; /* } */\n  }\n  return \"}\"[0];\n}\n\
    static int second(void) { for (;;) { switch (first(0, 1)) { case 1: goto out; } } out: return 0; }\n";

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn layouts_are_those_of_gcc(fields in prop::collection::vec(field(), 1..10)) {
        let fields = fields.iter().enumerate().map(|(index, it)| it.replace('@', &format!("f{index}")) + ";");
        let text = format!("typedef struct {{ {} }} it;\nvoid f(void) {{}}\n", fields.collect::<String>());
        let (unit, ty) = (&functions(&text)[0].unit, Type::Typedef("it".into()));
        let members = unit.members(&unit.record(&ty).unwrap()).into_iter().filter(|it| !it.name.starts_with("bits"));
        let offsets = members.map(|it| (format!("__builtin_offsetof(it, {})", it.name), it.offset.unwrap().into()));
        confirm(&text, offsets.chain([("sizeof(it)".into(), unit.layout(&ty).unwrap().size.into())]));
    }

    #[test]
    fn constants_through_macros_are_those_of_gcc(expression in expression()) {
        let function = &functions(&format!("{MACROS}int f(void) {{ return {expression}; }}"))[0];
        let value = function.constant(function.returned_values().next().unwrap()).unwrap();
        confirm(MACROS, [(expression, value)]);
    }
}

/// A statement in which each call is of `g`.
fn statement() -> impl Strategy<Value = String> {
    let leaf = [
        "g(n);",
        "n = g(n), g(1);",
        "{ int a[] = { g(2) }; }",
        "n = ((struct s){ g(3) }).a;",
        "n = ({ g(4); });",
    ];
    prop::sample::select(leaf.to_vec()).prop_map(String::from).prop_recursive(4, 24, 2, |inner| {
        let forms = [
            "{ @ $ }",
            "if (g(n)) { @ } else $",
            "do @ while (n);",
            "for (;n;) @",
            "switch (n) { case 1: @ default: $ }",
            "{ PRAGMA { @ } }",
        ];
        (prop::sample::select(forms.to_vec()), inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace('@', &a).replace('$', &b))
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn statements_that_are_parsed_apart_keep_their_nesting(first in statement(), second in statement()) {
        let body = format!("{first} {second}");
        let function = &functions(&format!("struct s {{ int a; }};\nvoid f(int n) {{ {body} }}"))[0];
        prop_assert!(!function.has_errors);
        prop_assert_eq!(function.calls().count(), body.matches("g(").count());
        for (_, statement) in function.ast.stmts().filter(|(id, _)| *id != function.body) {
            prop_assert!(function[statement.parent.unwrap()].span.contains(statement.span));
        }
        prop_assert_eq!(function[function.body].kind.children().len(), 2);
    }

    #[test]
    fn a_mistake_spoils_no_other_statement(first in statement(), mistake in "n [-+=.?,n ]{1,6};", last in statement()) {
        let function = &functions(&format!("struct s {{ int a; }};\nvoid f(int n) {{ {first} {mistake} {last} }}"))[0];
        prop_assert_eq!(function.calls().count(), format!("{first}{last}").matches("g(").count());
    }

    #[test]
    fn lexemes_are_in_order_and_inside_the_text(text in "[a-c0-9 \r\n\\\\#/*\"'(){}.é]{0,60}") {
        let mut end = 0;
        for lexeme in Lexer::new(text.as_bytes()) {
            prop_assert!(end <= lexeme.span.start && lexeme.span.start < lexeme.span.end);
            end = lexeme.span.end;
        }
        prop_assert!(end as usize <= text.len());
    }

    #[test]
    fn half_typed_code_keeps_its_expressions_in_the_text(
        at in 0..REAL.len(),
        removed in 0..30usize,
        typed in "[a(){};#\"*,\n]{0,4}",
    ) {
        let text = format!("{}{typed}{}", &REAL[..at], &REAL[REAL.len().min(at + removed)..]);
        for function in functions(&text) {
            function.graph();
            for (id, expr) in function.ast.exprs() {
                function.type_of(id);
                prop_assert!(expr.span.start <= expr.span.end && expr.span.end as usize <= text.len());
            }
        }
    }
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let read = |text: &str| {
        let texts = |it: &Arc<Function>| it.ast.exprs().map(|(id, _)| it.text(id)).collect::<Vec<_>>();
        functions(text).iter().map(|it| (it.name, it.has_errors, texts(it))).collect::<Vec<_>>()
    };
    let clean = read(REAL);
    assert_eq!(
        clean.iter().map(|it| (it.0.as_str(), it.1)).collect::<Vec<_>>(),
        [("first", false), ("second", false)]
    );
    assert!(clean[0].2.contains(&"NAME(item)[n]".to_owned()), "{clean:?}");
    assert_eq!(read(&format!("\u{feff}{}", REAL.replace('\n', "\r\n"))), clean);
}

#[test]
fn files_that_start_alike_share_no_macro_of_their_own_and_follow_an_edited_header() {
    let folder = tempfile::tempdir().unwrap();
    let code = "int f(void) { return SIZE + sizeof(item); }\n";
    for (name, text) in [
        ("common.h", "#ifndef SIZE\n#define SIZE 10\n#endif\ntypedef char item;\n".to_owned()),
        ("plain.c", format!("#include \"common.h\"\n{code}")),
        ("before.c", format!("#define SIZE 20\n#include \"common.h\"\n{code}")),
        ("after.c", format!("#include \"common.h\"\n#undef SIZE\n#define SIZE 30\n{code}")),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let values = |program: &Program| {
        ["after.c", "before.c", "plain.c"].map(|file| {
            let function = program.function(program.source(file).unwrap(), "f".into(), None).unwrap();
            function.constant(function.returned_values().next().unwrap()).unwrap()
        })
    };
    let mut program = Program::new(folder.path(), &Settings::default());
    assert_eq!(values(&program), [31, 21, 11]);
    program
        .set_text("common.h", Some(b"#ifndef SIZE\n#define SIZE 40\n#endif\ntypedef int item;\n"[..].into()));
    assert_eq!(values(&program), [34, 24, 44]);
}

#[test]
fn a_table_is_as_long_as_gcc_makes_it() {
    let text = "#define TWO {1}, {2}\nstruct row { int a; };\nstruct row plain[] = { {1}, /* {2}, */ { {3} }, };\n\
        struct row hidden[] = { {0}, TWO };\nstruct row cut[] = { {0},\n#if 0\n{1},\n#endif\n};\n";
    let function = &functions(&format!(
        "{text}void f(void) {{ return sizeof plain; return sizeof hidden; return sizeof cut; }}"
    ))[0];
    let sizes = function.returned_values().map(|it| function.constant(it).unwrap());
    confirm(text, ["plain", "hidden", "cut"].map(|it| format!("sizeof {it}")).into_iter().zip(sizes));
}

#[test]
fn an_address_is_taken_wherever_no_parenthesis_follows_the_name() {
    let text =
        "void f(void) { f /* f */ (); g(f, &f, \"f\", ff, other); }\n// unused\nvoid (*p)(void) = other;\n";
    let source = functions(text)[0].source.clone();
    assert_eq!(
        ["f", "g", "other", "unused", "absent"].map(|it| source.addresses_taken(it.into())),
        [2, 0, 2, 0, 0]
    );
}
