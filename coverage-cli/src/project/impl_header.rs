//! The header of an `impl` block as a site's name has it, such as `<Out as From<Vec<_>>>`.
//!
//! A symbol cannot always tell `impl Op for Col<i32>` from an instance of `impl<T> Op for Col<T>`,
//! and an inlined function has no symbol. The source can. Baselines store this spelling.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ItemImpl;

/// What a macro's `$name` is replaced by, so that its body parses.
pub const MACRO_PARAMETER: &str = "__parameter";

/// With `_` for each generic or macro parameter, and without lifetimes.
pub fn header(block: &ItemImpl) -> String {
    let types = block.generics.type_params().map(|it| it.ident.to_string());
    let constants = block.generics.const_params().map(|it| it.ident.to_string());
    let parameters = Vec::from_iter(types.chain(constants).chain([MACRO_PARAMETER.into()]));
    let text = |tokens| text(tokens, &parameters).replace(", >", ">").replace("<>", "");
    let on = text(block.self_ty.to_token_stream());
    match &block.trait_ {
        Some((name, _)) => format!("<{on} as {}>", text(name.to_token_stream())),
        None => on,
    }
}

fn text(tokens: TokenStream, parameters: &[String]) -> String {
    let (mut text, mut tokens, mut is_after_lifetime) = (String::new(), tokens.into_iter(), false);
    while let Some(token) = tokens.next() {
        let was_after_lifetime = std::mem::take(&mut is_after_lifetime);
        match token {
            TokenTree::Punct(mark) => match mark.as_char() {
                '\'' => is_after_lifetime = tokens.next().is_some(),
                ',' if was_after_lifetime => {}
                mark @ (',' | ';') => text.extend([mark, ' ']),
                mark => text.push(mark),
            },
            TokenTree::Group(group) => {
                let inside = self::text(group.stream(), parameters);
                let is_square = group.delimiter() == Delimiter::Bracket;
                text += &if is_square { format!("[{inside}]") } else { format!("({inside})") };
            }
            word => {
                let word = word.to_string();
                let is_parameter = parameters.contains(&word) && !text.ends_with(':');
                text.extend(text.ends_with(char::is_alphanumeric).then_some(' '));
                text += if is_parameter { "_" } else { word.trim_start_matches("r#") };
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn parameters_become_blanks_and_lifetimes_go() {
        for (written, expected) in [
            ("impl Col<i32>", "Col<i32>"),
            ("impl<'a> Reader<'a>", "Reader"),
            ("impl<'a, T> Reader<'a, T>", "Reader<_>"),
            ("impl<'a> From<&'a mut str> for Out", "<Out as From<&mut str>>"),
            (
                "impl<T: Fn() -> u8, const N: usize> Op for Col<(T, [u8; N])> where T: Copy",
                "<Col<(_, [u8; _])> as Op>",
            ),
            ("impl<Item> Op for Col<other::Item>", "<Col<other::Item> as Op>"),
        ] {
            assert_eq!(
                super::header(&syn::parse_str(&format!("{written} {{}}")).unwrap()),
                expected
            );
        }
    }
}
