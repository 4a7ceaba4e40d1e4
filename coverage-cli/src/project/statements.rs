//! What the statement at a line of a test does with a result.

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Pat, Stmt};

/// Finds the innermost statement that holds a line.
struct Around<'ast>(usize, Option<&'ast Stmt>);

impl<'ast> Visit<'ast> for Around<'ast> {
    fn visit_stmt(&mut self, statement: &'ast Stmt) {
        if (statement.span().start().line..=statement.span().end().line).contains(&self.0) {
            self.1 = Some(statement);
            visit::visit_stmt(self, statement);
        }
    }
}

fn is_checked(value: &Expr) -> bool {
    match value {
        Expr::Try(_) => true,
        Expr::MethodCall(call) => {
            call.method == "unwrap" || call.method == "expect" || is_checked(&call.receiver)
        }
        Expr::Await(waited) => is_checked(&waited.base),
        Expr::Assign(assignment) => is_checked(&assignment.right),
        _ => false,
    }
}

/// `None` if the text is not Rust, or has no statement at `call`.
pub fn was_checked_before(text: &str, call: u32, later: u32) -> Option<bool> {
    let (file, mut around) = (syn::parse_file(text).ok()?, Around(call as usize, None));
    around.visit_file(&file);
    let (value, variable) = match around.1? {
        Stmt::Local(local) => (&*local.init.as_ref()?.expr, Some(&local.pat)),
        Stmt::Expr(value, _) => (value, None),
        _ => return Some(false),
    };
    // An iterator gives an `Option` of a `Result`, which a test may take apart in two statements.
    let line = text.lines().nth(later.checked_sub(1)? as usize)?;
    let is_checked_again = matches!(variable, Some(Pat::Ident(name))
        if [".unwrap(", ".expect(", "?"].iter().any(|check| line.contains(&format!("{}{check}", name.ident))));
    Some(is_checked(value) && around.1?.span().end().line < later as usize && !is_checked_again)
}

/// Whether the statement at a line is `assert!` or one of its family. `None` as above.
pub fn is_assertion(text: &str, line: u32) -> Option<bool> {
    let (file, mut around) = (syn::parse_file(text).ok()?, Around(line as usize, None));
    around.visit_file(&file);
    let call = match around.1? {
        Stmt::Macro(statement) => &statement.mac,
        Stmt::Expr(Expr::Macro(value), _) => &value.mac,
        _ => return Some(false),
    };
    Some(call.path.segments.last()?.ident.to_string().contains("assert"))
}

#[test]
fn only_a_finished_statement_that_unwraps_has_checked() {
    let text = "fn t() {\nlet a = f()\n.unwrap();\nlet b = g();\nb.unwrap();\na.unwrap();\n}";
    let found =
        [(2, 3), (2, 5), (4, 5), (2, 6)].map(|(call, later)| was_checked_before(text, call, later));
    assert_eq!(found, [false, true, false, false].map(Some));
}
