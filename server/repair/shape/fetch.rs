//! Takes a value into a new local, so that what is checked is what is used.

use super::{declarations, insert};
use crate::c::{Event, ExprId, ExprKind, Function, StmtId, StmtKind, Type, UseKind, VarId};
use crate::finding::{Edit, Refusal};
use crate::repair::style::Lines;
use crate::repair::test::Test;
use crate::repair::{Scene, code, syntax};
use crate::text::Span;

const KEYWORDS: &str = "auto bool break case char class const continue default delete do double else enum extern \
                        false float for goto if inline int long new register restrict return short signed sizeof \
                        static struct switch template this true typedef union unsigned void volatile while";

pub struct Local {
    pub name: String,
    pub ty: Type,
    /// `None` for a variable that the function has already.
    declaration: Option<String>,
    /// The expression that gives it its value.
    pub source: String,
    /// Put the local in that expression's place.
    pub replacements: Vec<Edit>,
}

impl Local {
    /// For `value`, and for the same field wherever else its statement reads it.
    pub fn new(scene: &Scene, value: ExprId, ty: Type) -> Result<Self, Refusal> {
        let function = &*scene.function;
        let refuse = |why: &str| Refusal::Unfit(format!("`{}` {why}.", function.text(value)));
        if !function[value].is_spelled {
            return Err(refuse("is spelled only in the body of a macro, where a guard cannot fetch it"));
        }
        let ty = match ty {
            Type::Const(inner) => (*inner).clone(),
            ty => ty,
        };
        // `entry_name` for `pix_entry_get_name`, where `name` is taken.
        let callee = code::words(&function.callee(value).unwrap_or_default());
        let subject =
            callee.iter().position(|it| it == "get").filter(|&at| at > 1).map(|at| callee[at - 1].as_str());
        let name = name(scene, &described(function, value), subject, function.unit.is_string(&ty));
        let declaration =
            ty.declare(&name).ok_or_else(|| refuse("has a type that no header in reach declares"))?;
        let (name, ty, declaration) = match spare(function, value) {
            Some(var) => (function[var].name.to_string(), function[var].ty.clone(), None),
            None => (name, ty, Some(declaration)),
        };
        let source = code::of(function, value);
        let is_copy = |&it: &ExprId| {
            let is_written = function[it].parent.is_some_and(|parent| {
                syntax::target(function, parent) == Some(it)
                    || matches!(function[parent].kind, ExprKind::AddressOf(_))
            });
            function[it].stmt == function[value].stmt
                && function[it].is_spelled
                && !is_written
                && syntax::is_value(function, it, &source)
        };
        let mut spans = vec![function[value].span];
        if syntax::is_pure(function, value) {
            spans.extend(
                syntax::exprs_in(function, function.span).filter(is_copy).map(|it| function[it].span),
            );
        }
        spans.sort();
        spans.dedup();
        let replacements = spans.into_iter().map(|span| code::replace(span, &name)).collect();
        Ok(Self { name, ty, declaration, source, replacements })
    }

    /// A copy of `source`, which takes the place of nothing.
    pub fn copy(scene: &Scene, words: &[String], source: &str, ty: Type) -> Option<Self> {
        let name = name(scene, words, None, false);
        Some(Self {
            declaration: Some(ty.declare(&name)?),
            name,
            ty,
            source: source.into(),
            replacements: Vec::new(),
        })
    }

    /// Fetches the value before `stmt`, and then runs `lines`.
    pub fn before(self, scene: &Scene, stmt: StmtId, lines: Lines) -> Vec<Edit> {
        let function = &*scene.function;
        let Some(declaration) = &self.declaration else {
            let lines = [(0, format!("{} = {};", self.name, self.source))].into_iter().chain(lines).collect();
            return insert::before(scene, stmt, &lines, self.replacements);
        };
        let initialized =
            || [(0, format!("{declaration} = {};", self.source))].into_iter().chain(lines.clone()).collect();
        let is_block_start = || {
            let mut earlier =
                syntax::statements(function, function[stmt].parent?).into_iter().take_while(|&it| it != stmt);
            Some(earlier.all(|it| syntax::is_declaration(function, it)))
        };
        let is_declaration = syntax::is_declaration(function, stmt);
        let is_unlabelled = !function[stmt].parent.is_some_and(|it| {
            syntax::statements(function, it).iter().any(|&it| syntax::is_label(function, it))
        });
        if !insert::is_in_block(function, stmt) {
            return insert::embrace(scene, stmt, &initialized(), &Vec::new(), self.replacements.clone());
        }
        if is_unlabelled
            && (is_block_start() == Some(true) || is_declaration)
            && (!is_declaration || declarations::may_follow_statements(scene, stmt))
        {
            let mut lines: Lines = initialized();
            let previous = function[stmt].parent.and_then(|it| {
                syntax::statements(function, it).into_iter().take_while(|&it| it != stmt).last()
            });
            if previous.is_none() || is_declaration {
                lines.insert(1, (0, String::new()));
                return [insert::plainly_before(scene, stmt, &lines)]
                    .into_iter()
                    .chain(self.replacements)
                    .collect();
            }
        }
        let Some(mut edits) = self.declare(scene, stmt) else {
            return insert::embrace(scene, stmt, &initialized(), &Vec::new(), self.replacements.clone());
        };
        let lines = [(0, format!("{} = {};", self.name, self.source))].into_iter().chain(lines).collect();
        edits.extend(insert::before(scene, stmt, &lines, self.replacements));
        edits
    }

    /// Has `test` fetch the value, for a guard inside the expression.
    pub fn within_test(self, scene: &Scene, stmt: StmtId, test: &mut Test) -> Result<Vec<Edit>, Refusal> {
        test.move_to(&self);
        test.fetch = Some(self.source.clone());
        let mut edits = self.declare_for_expression(scene, stmt)?;
        edits.extend(self.replacements);
        Ok(edits)
    }

    pub fn declare_for_expression(&self, scene: &Scene, stmt: StmtId) -> Result<Vec<Edit>, Refusal> {
        self.declare(scene, stmt).ok_or_else(|| {
            Refusal::Unfit(format!(
                "A local for `{}` would be unused where the `#if` around it is false.",
                self.source
            ))
        })
    }

    /// Declares it without a value, where C89 allows and `stmt` sees it. `None` where only a conditional
    /// would use it.
    fn declare(&self, scene: &Scene, stmt: StmtId) -> Option<Vec<Edit>> {
        let function = &*scene.function;
        let Some(declaration) = &self.declaration else { return Some(Vec::new()) };
        let line = vec![(0, format!("{declaration};"))];
        if syntax::is_declaration(function, stmt) && insert::is_in_block(function, stmt) {
            return Some(vec![insert::plainly_before(scene, stmt, &line)]);
        }
        let is_switch_body = |block: StmtId| {
            function[block].parent.is_some_and(|it| matches!(function[it].kind, StmtKind::Switch { .. }))
        };
        let block = syntax::around(function, stmt)
            .skip(1)
            .find(|&it| syntax::is_braced(function, it) && !is_switch_body(it))?;
        let is_unconditional = |end| {
            syntax::open_conditionals(function, Span { start: function[block].span.start, end }).is_empty()
        };
        if !is_unconditional(function[stmt].span.start) {
            return None;
        }
        let all = syntax::statements(function, block);
        let leading = all
            .iter()
            .take_while(|&&it| matches!(function[it].kind, StmtKind::Declare(_) | StmtKind::Directive(_)));
        let last = leading
            .filter(|&&it| {
                syntax::is_declaration(function, it)
                    && function[it].is_spelled
                    && function[it].span.end <= function[stmt].span.start
                    && is_unconditional(function[it].span.start)
            })
            .last();
        if let Some(&last) = last {
            return Some(insert::after(scene, last, &line));
        }
        let first = *all.iter().find(|&&it| {
            !syntax::is_label(function, it) && !matches!(function[it].kind, StmtKind::Directive(_))
        })?;
        let (open, newline) = (function[block].span.start + 1, scene.style.newline);
        Some(vec![match insert::end_of_line(scene, open) {
            Some(end) => code::insert(
                end,
                &format!("{newline}{}{}{newline}", insert::indent_of(scene, first), line[0].1),
            ),
            None => code::insert(open, &format!(" {}", line[0].1)),
        }])
    }
}

/// The variable in which the function keeps the same call's result elsewhere, if it holds nothing here.
fn spare(function: &Function, call: ExprId) -> Option<VarId> {
    let (graph, text) = (function.graph(), code::of(function, call));
    let assigned = |expr: ExprId| match function[expr].kind {
        ExprKind::Assign { operator: "=", target, value } => match function[target].kind {
            ExprKind::Local(var) => Some((var, target, value)),
            _ => None,
        },
        _ => None,
    };
    let all = || syntax::exprs_in(function, function.span);
    let is_result = |value: ExprId| {
        matches!(function[value].kind, ExprKind::Call { .. }) && syntax::is_value(function, value, &text)
    };
    let (var, ..) = all().filter_map(assigned).find(|&(_, _, value)| value != call && is_result(value))?;
    let sets = |expr| assigned(expr).is_some_and(|it| it.0 == var);
    let is_needed = |read: ExprId| {
        let parent = function[read].parent;
        let is_set = |point| matches!(graph.event(point), Event::Evaluate(it) if sets(it));
        parent.and_then(assigned).is_none_or(|it| it.1 != read)
            && (parent.is_some_and(|it| matches!(function[it].kind, ExprKind::AddressOf(_)))
                || function[read].stmt == function[call].stmt
                || graph.connects(graph.point(call), graph.point(read), is_set))
    };
    // The variable may add a `const`, which the callee then has to take.
    let wanted = crate::repair::need::use_of(function, call).and_then(|used| match used.kind {
        UseKind::Argument(index) => function.signature(used.at)?.parameters.get(index).cloned(),
        _ => None,
    });
    let fits = (function[var].ty == function.type_of(call) || Some(&function[var].ty) == wanted.as_ref())
        && !function[var].is_static
        && !function.has_errors
        && syntax::is_in_scope(function, var, function[call].span.start)
        && !all().any(|it| matches!(function[it].kind, ExprKind::Local(own) if own == var) && is_needed(it));
    fits.then_some(var)
}

/// A name that says what the value is, and hides no other.
fn name(scene: &Scene, words: &[String], subject: Option<&str>, is_text: bool) -> String {
    let function = &*scene.function;
    let camels = function
        .ast
        .vars()
        .filter(|(_, it)| it.name.contains(char::is_uppercase) && !it.name.contains('_'))
        .count();
    let snakes = function.ast.vars().filter(|(_, it)| it.name.contains('_')).count();
    let spell = |words: &[String]| match camels > snakes {
        true => {
            words[0].clone()
                + &words[1..].iter().map(|it| it[..1].to_uppercase() + &it[1..]).collect::<String>()
        }
        false => words.join("_"),
    };
    let tokens: Vec<_> = function.source.lexemes(function.span).map(|(_, text)| text).collect();
    let is_free = |name: &String| {
        let is_used = tokens.windows(2).any(|it| it[1] == name.as_bytes() && !matches!(it[0], b"." | b"->"));
        !is_used
            && !name.starts_with(|it: char| it.is_ascii_digit())
            && !KEYWORDS.split(' ').any(|it| it == name)
            && !function.unit.knows(name.as_str().into())
            && !function.ast.vars().any(|(_, it)| it.name == name.as_str())
    };
    let with = |suffix: String| spell(&[words, &[suffix]].concat());
    let numbered = (2..).map(|number| format!("{}{number}", with("value".into())));
    let qualified = subject.map(|it| spell(&[&[it.to_owned()], words].concat()));
    let mut all = [spell(words)]
        .into_iter()
        .chain(qualified)
        .chain([with(if is_text { "text" } else { "value" }.into())])
        .chain(numbered);
    all.find(is_free).unwrap_or_default()
}

/// `title` for `pix_get_title(decoder)`, and `row`, `count` for `image->row_count`.
fn described(function: &Function, value: ExprId) -> Vec<String> {
    let words = match function[value].kind {
        ExprKind::Member { field, .. } => code::words(&field),
        ExprKind::Call { callee, .. } if function.callee(value).is_none() => described(function, callee),
        ExprKind::Call { .. } => {
            let words = code::words(&function.callee(value).unwrap_or_default());
            // The first word names the library.
            let start = words.iter().rposition(|it| it == "get").unwrap_or(0) + 1;
            let own = words[start.min(words.len().saturating_sub(1))..].iter().cloned();
            let mut own: Vec<_> =
                own.take_while(|it| !["in", "of", "from", "for", "by"].contains(&it.as_str())).collect();
            // A verb names no value, but what it gives does.
            if matches!(&own[..], [verb] if code::says(verb, "open new create load read next get")) {
                let target = function.unit.pointee(&function.type_of(value)).and_then(|it| it.declare(""));
                own = code::words(&target.unwrap_or_default())
                    .into_iter()
                    .rfind(|it| it != "t")
                    .into_iter()
                    .collect();
                own.retain(|it| !KEYWORDS.split(' ').any(|keyword| keyword == it));
            }
            own
        }
        ExprKind::Index { .. } | ExprKind::Deref(_) => vec!["item".into()],
        _ => Vec::new(),
    };
    if words.first().is_none_or(|it| it.starts_with(|it: char| it.is_ascii_digit())) {
        vec!["result".into()]
    } else {
        words
    }
}
