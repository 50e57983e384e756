//! Printed expressions, read back by the real parser.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Expr, Spacing};
use crate::c::{Function, Program, Settings};
use crate::repair::edit::code;

/// A function that returns `value`.
fn returning(value: &[u8]) -> Arc<Function> {
    let root = tempfile::tempdir().unwrap();
    let head = "int a, b, g();\nint f(void) { return ";
    std::fs::write(root.path().join("f.c"), &*code![head, value, "; }\n"]).unwrap();
    let program = Program::new(root.path(), &Settings::default());
    program.function_at(program.source("f.c").unwrap(), head.len() as u32).unwrap()
}

fn parsed(text: &[u8]) -> Expr {
    let function = returning(text);
    Expr::of(&function, function.returned_values().next().unwrap())
}

fn expression() -> impl Strategy<Value = Expr> {
    const BINARY: &[&str] = &["*", "/", "+", "-", "<<", "<", "==", "&", "^", "|", ","];
    let leaf = prop_oneof![
        prop::sample::select(&["a", "b"][..]).prop_map(Expr::name),
        (0..9i128).prop_map(Expr::number)
    ];
    leaf.prop_recursive(4, 16, 3, |inner| {
        let pair = || (inner.clone(), inner.clone());
        prop_oneof![
            (pair(), prop::sample::select(BINARY)).prop_map(|((a, b), it)| a.binary(it, b)),
            pair().prop_map(|(a, b)| Expr::name("a")
                .binary("=", a)
                .binary("||", b.binary("&&", Expr::name("b")))),
            (inner.clone(), prop::sample::select(&["-", "!", "*", "&"][..]))
                .prop_map(|(a, it)| a.prefixed(it)),
            (pair(), inner.clone()).prop_map(|((a, b), c)| a.choose(b, c)),
            pair().prop_map(|(a, b)| a.index(b)),
            pair().prop_map(|(a, b)| Expr::call("g", [a, b])),
            inner.clone().prop_map(|it| it.cast("long".into())),
            inner.clone().prop_map(|it| Expr::name("a").binary("+", it).member("next".into(), true)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_printed_parses_to_the_same_tree(expr in expression(), habits in any::<[bool; 3]>()) {
        let [spaces_calls, parenthesizes_sizeof, leads_with_operators] = habits;
        let printed = expr.print(Spacing { spaces_calls, parenthesizes_sizeof, leads_with_operators });
        prop_assert!(parsed(&printed) == expr, "{expr}");
    }

    #[test]
    fn a_part_of_the_source_keeps_its_bytes(bytes in prop::collection::vec(0x7f..=0xffu8, 0..12)) {
        let call = code!["g( \"", bytes, "\" /* ", bytes, " */ )"];
        prop_assert_eq!(&*parsed(&call).plus(1).print(Spacing::default()), &*code![call, " + 1"]);
    }
}

#[test]
fn spacing_and_parentheses_make_no_difference_and_grouping_does() {
    assert_eq!(parsed(b"(a)->b [ 1 ]"), parsed(b"a->b[(1)]"));
    assert_eq!(parsed(b"a->b[1]"), Expr::text("a -> b[1]"));
    assert_ne!(parsed(b"a - (b - 1)"), parsed(b"a - b - 1"));
    assert!(!parsed(b"b->a + sizeof a + g(\"a\")").reads(&Expr::name("a")));
}
