//! What one Rust file holds at which lines, as `syn` parses it. In doubt, a line is the product's.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use proc_macro2::{Group, Ident, LineColumn, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{AttrStyle, Attribute, Block, Expr, Lit, Meta, Token};

use super::impl_header::{MACRO_PARAMETER, header};

/// `syn` recurses for each bracket and each operator, and rustc accepts a great many.
const STACK_BYTES: usize = 1 << 30;

type Lines = RangeInclusive<u32>;

/// A `mod name;` item, or a file that `include!` names.
#[derive(Debug, PartialEq, Eq)]
pub struct Module {
    pub name: String,
    /// The inline modules around it, as folders.
    pub inside: PathBuf,
    /// From `#[path = "…"]`.
    pub path: Option<String>,
    pub is_test: bool,
}

#[derive(Default)]
pub struct Outline {
    test_lines: Vec<Lines>,
    pub modules: Vec<Module>,
    /// Outer blocks first, each with its header.
    impls: Vec<(Lines, String)>,
    /// Each function, and the names that it calls without handing them a closure.
    functions: Vec<(Lines, BTreeSet<String>)>,
    /// The first name of each path in the file.
    path_heads: BTreeSet<String>,
}

impl Outline {
    /// `None` if it is not Rust that `syn` knows.
    pub fn parse(text: &str) -> Option<Self> {
        // The thread also takes with it the copy of the text that `proc_macro2` keeps for its spans.
        std::thread::scope(|threads| {
            let parser = std::thread::Builder::new().stack_size(STACK_BYTES);
            parser.spawn_scoped(threads, || Self::parse_here(text)).ok()?.join().ok()?
        })
    }

    fn parse_here(text: &str) -> Option<Self> {
        let (file, mut outline) = (syn::parse_file(text).ok()?, Self::default());
        let lines = Vec::from_iter(text.lines());
        let mut reader = Reader::new(&mut outline, &lines, PathBuf::new(), false);
        reader.is_test = file.attrs.iter().any(is_for_tests);
        reader.outline.test_lines.extend(reader.is_test.then_some(0..=u32::MAX));
        file.items.iter().for_each(|item| reader.visit_item(item));
        Some(outline)
    }

    pub fn is_test_line(&self, line: u32) -> bool {
        self.test_lines.iter().any(|lines| lines.contains(&line))
    }

    pub fn impl_header(&self, line: u32) -> Option<&str> {
        Some(&self.impls.iter().rfind(|(lines, _)| lines.contains(&line))?.1)
    }

    /// Whether the function around a line calls one of this name, and hands it no closure.
    pub fn calls(&self, line: u32, name: &str) -> bool {
        self.functions.iter().any(|(lines, names)| lines.contains(&line) && names.contains(name))
    }

    pub fn names_crate(&self, name: &str) -> bool {
        self.path_heads.contains(name)
    }
}

fn lines_of(node: &dyn ToTokens) -> Lines {
    let span = node.span();
    span.start().line as u32..=span.end().line as u32
}

fn text_of(value: &Expr) -> Option<String> {
    let Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) = value else { return None };
    Some(text.value())
}

fn arguments(meta: &Meta) -> Vec<Meta> {
    let parse = |list: &syn::MetaList| {
        list.parse_args_with(Punctuated::<_, Token![,]>::parse_terminated).ok()
    };
    meta.require_list().ok().and_then(parse).into_iter().flatten().collect()
}

/// True for `test`, `tokio::test(…)`, `bench`, and a `cfg` that holds only in tests.
fn is_for_tests(attribute: &Attribute) -> bool {
    match attribute.path().segments.last() {
        Some(last) if last.ident == "cfg" => {
            arguments(&attribute.meta).iter().any(holds_only_in_tests)
        }
        last => last.is_some_and(|last| last.ident == "test" || last.ident == "bench"),
    }
}

fn holds_only_in_tests(condition: &Meta) -> bool {
    let is = |name| condition.path().is_ident(name);
    match (condition, arguments(condition)) {
        (Meta::Path(_), _) => is("test") || is("doctest"),
        (_, parts) if is("all") => parts.iter().any(holds_only_in_tests),
        (_, parts) => is("any") && !parts.is_empty() && parts.iter().all(holds_only_in_tests),
    }
}

fn path_in(meta: &Meta) -> Option<String> {
    text_of(&meta.require_name_value().ok().filter(|it| it.path.is_ident("path"))?.value)
}

/// A macro's rule with a name for each `$name`, and each repetition written once.
fn without_parameters(tokens: TokenStream) -> TokenStream {
    let (mut plain, mut tokens) = (TokenStream::new(), tokens.into_iter().peekable());
    let is_mark = |token: &TokenTree, marks: &str| matches!(token, TokenTree::Punct(it) if marks.contains(it.as_char()));
    while let Some(token) = tokens.next() {
        match (is_mark(&token, "$").then(|| tokens.next()).flatten(), token) {
            (Some(TokenTree::Group(repeated)), _) => {
                plain.extend(without_parameters(repeated.stream()));
                tokens.next_if(|separator| !is_mark(separator, "*+?"));
                tokens.next();
            }
            (Some(name), _) => {
                plain.extend([TokenTree::from(Ident::new(MACRO_PARAMETER, name.span()))])
            }
            (None, TokenTree::Group(group)) => {
                let mut inside = Group::new(group.delimiter(), without_parameters(group.stream()));
                inside.set_span(group.span());
                plain.extend([TokenTree::from(inside)]);
            }
            (None, token) => plain.extend([token]),
        }
    }
    plain
}

struct Reader<'a, 'ast> {
    outline: &'a mut Outline,
    lines: &'a [&'a str],
    /// The inline modules around the node that is being read.
    inside: PathBuf,
    is_test: bool,
    /// The innermost node around it that an attribute can take out of a build.
    node: Option<&'ast dyn ToTokens>,
    /// The place in the outline of the function around it.
    function: Option<usize>,
}

impl<'a, 'ast> Reader<'a, 'ast> {
    fn new(outline: &'a mut Outline, lines: &'a [&'a str], inside: PathBuf, is_test: bool) -> Self {
        Self { outline, lines, inside, is_test, node: None, function: None }
    }

    fn within(&mut self, node: &'ast dyn ToTokens, read: impl FnOnce(&mut Self)) {
        let outer = (self.node.replace(node), self.is_test, self.function);
        read(self);
        (self.node, self.is_test, self.function) = outer;
    }

    fn enter_function(&mut self, signature: &syn::Signature, body: &Block) {
        let lines = signature.fn_token.span.start().line as u32
            ..=body.brace_token.span.close().end().line as u32;
        self.function = Some(self.outline.functions.len());
        self.outline.functions.push((lines, BTreeSet::new()));
    }

    /// A line that the node shares with other code is not wholly test code.
    fn whole_lines(&self, start: LineColumn, end: LineColumn) -> Lines {
        let text = |at: LineColumn| self.lines.get(at.line.wrapping_sub(1)).unwrap_or(&"").chars();
        let before = String::from_iter(text(start).take(start.column));
        let after = String::from_iter(text(end).skip(end.column));
        let after = after.trim_start_matches([' ', '\t', ';', ',']);
        let (shares_first, shares_last) =
            (!before.trim().is_empty(), !after.is_empty() && !after.starts_with("//"));
        start.line as u32 + u32::from(shares_first)..=end.line as u32 - u32::from(shares_last)
    }

    fn note_call(&mut self, name: &Ident, last_argument: Option<&Expr>) {
        if let Some(function) =
            self.function.filter(|_| !matches!(last_argument, Some(Expr::Closure(_))))
        {
            self.outline.functions[function].1.insert(name.to_string());
        }
    }

    /// The body of a macro, if it reads as statements or as arguments.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let statements = Block::parse_within.parse2(tokens.clone()).unwrap_or_default();
        let arguments = statements
            .is_empty()
            .then(|| Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens));
        let mut inner = Reader::new(self.outline, self.lines, self.inside.clone(), self.is_test);
        inner.function = self.function;
        statements.iter().for_each(|statement| inner.visit_stmt(statement));
        arguments.iter().flatten().flatten().for_each(|argument| inner.visit_expr(argument));
    }
}

/// Whether an outer attribute is one of those that a node starts with, and not that of a part of it,
/// such as a parameter.
fn leads(attribute: &Attribute, node: &dyn ToTokens) -> bool {
    let tokens = Vec::from_iter(node.to_token_stream());
    let mut leading = tokens
        .chunks(2)
        .take_while(|pair| matches!(&pair[0], TokenTree::Punct(it) if it.as_char() == '#'));
    leading.any(|pair| pair[0].span().start() == attribute.pound_token.span.start())
}

macro_rules! attributed_nodes {
    ($($method:ident: $type:ident),*) => {$(
        fn $method(&mut self, node: &'ast syn::$type) {
            self.within(node, |this| visit::$method(this, node));
        }
    )*};
}

impl<'ast> Visit<'ast> for Reader<'_, 'ast> {
    attributed_nodes!(
        visit_item: Item, visit_impl_item: ImplItem, visit_trait_item: TraitItem, visit_stmt: Stmt,
        visit_expr: Expr, visit_arm: Arm, visit_field_value: FieldValue
    );

    fn visit_attribute(&mut self, attribute: &'ast Attribute) {
        let Some(node) = self.node.filter(|_| !self.is_test && is_for_tests(attribute)) else {
            return;
        };
        if matches!(attribute.style, AttrStyle::Inner(_)) || leads(attribute, node) {
            let lines = self.whole_lines(node.span().start(), node.span().end());
            self.outline.test_lines.push(lines);
            self.is_test = true;
        }
    }

    fn visit_item_mod(&mut self, module: &'ast syn::ItemMod) {
        module.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        let name = module.ident.to_string().trim_start_matches("r#").to_owned();
        let path = module.attrs.iter().find_map(|attribute| path_in(&attribute.meta));
        if let Some((_, items)) = &module.content {
            let inside = self.inside.join(path.unwrap_or(name));
            let outer = std::mem::replace(&mut self.inside, inside);
            items.iter().for_each(|item| self.visit_item(item));
            self.inside = outer;
            return;
        }
        let conditions = module.attrs.iter().filter(|it| it.path().is_ident("cfg_attr"));
        let conditional = conditions.map(|it| arguments(&it.meta)).filter_map(|parts| {
            Some((Some(parts.iter().find_map(path_in)?), holds_only_in_tests(parts.first()?)))
        });
        for (path, is_test) in conditional.chain([(path, false)]) {
            let (name, inside, is_test) =
                (name.clone(), self.inside.clone(), is_test || self.is_test);
            self.outline.modules.push(Module { name, inside, path, is_test });
        }
    }

    fn visit_item_impl(&mut self, block: &'ast syn::ItemImpl) {
        let end = block.brace_token.span.close();
        let lines = *lines_of(&block.impl_token).start()..=end.end().line as u32;
        self.outline.impls.push((lines, header(block)));
        visit::visit_item_impl(self, block);
    }

    fn visit_item_fn(&mut self, function: &'ast syn::ItemFn) {
        self.enter_function(&function.sig, &function.block);
        visit::visit_item_fn(self, function);
    }

    fn visit_impl_item_fn(&mut self, function: &'ast syn::ImplItemFn) {
        self.enter_function(&function.sig, &function.block);
        visit::visit_impl_item_fn(self, function);
    }

    fn visit_expr_method_call(&mut self, call: &'ast syn::ExprMethodCall) {
        self.note_call(&call.method, call.args.last());
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_call(&mut self, call: &'ast syn::ExprCall) {
        if let Expr::Path(function) = &*call.func {
            function
                .path
                .segments
                .iter()
                .for_each(|it| self.note_call(&it.ident, call.args.last()));
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        let head = path.segments.first().filter(|_| path.segments.len() > 1);
        self.outline.path_heads.extend(head.map(|it| it.ident.to_string()));
        visit::visit_path(self, path);
    }

    fn visit_use_path(&mut self, path: &'ast syn::UsePath) {
        self.outline.path_heads.insert(path.ident.to_string());
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        if call.path.is_ident("include") {
            let (name, inside, is_test) = (String::new(), PathBuf::new(), self.is_test);
            let path = call.parse_body().ok().as_ref().and_then(text_of);
            self.outline.modules.extend(path.is_some().then_some(Module {
                name,
                inside,
                path,
                is_test,
            }));
        } else if call.path.is_ident("macro_rules") {
            // A rule is a pattern, `=>`, a body and `;`.
            for body in call.tokens.clone().into_iter().skip(3).step_by(5) {
                if let TokenTree::Group(body) = body {
                    self.read_tokens(without_parameters(body.stream()));
                }
            }
        } else {
            self.read_tokens(call.tokens.clone());
        }
    }
}

#[cfg(test)]
mod tests;
