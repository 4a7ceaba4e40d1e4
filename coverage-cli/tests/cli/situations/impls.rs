//! Functions that were written separately are separate sites. Instances of one function are one.

use crate::support::{Sandbox, build_tests};

const SUITE: &str = r#"
use std::hint::black_box;
fn take(size: usize) -> usize { black_box(size) }
macro_rules! fill { ($size:expr) => { drop(black_box(vec![1_u8; take($size)])) }; }
pub trait Op { fn run(&self); }
pub struct Col<T>(T);
pub struct Out;
impl Op for Col<i32> { fn run(&self) { black_box(vec![1_u8; take(2001)]); } }
impl Op for Col<std::io::ErrorKind> { fn run(&self) { black_box(vec![1_u8; take(9_000_002)]); } }
impl<'a, T: Fn() -> u8, const N: usize> Op for Col<(&'a T, [u8; N])> where T: Copy {
    fn run(&self) { black_box(vec![1_u8; take(2003)]); }
}
impl Col<u8> { fn grow(&self) { black_box(vec![1_u8; take(2004)]);
    fill!(1); } }
impl Col<u16> { fn grow(&self) { black_box(vec![1_u8; take(9_000_005)]); } }
impl<T> Col<T> { fn any(&self) -> impl Sized { black_box(vec![1_u8; take(2006)]); } }
impl From<u8> for Out { fn from(_: u8) -> Self { black_box(vec![1_u8; take(2007)]); Out } }
impl<'a> From<&'a str> for Out { fn from(_: &str) -> Self { black_box(vec![1_u8; take(9_000_008)]); Out } }
#[test]
fn all() {
    Col(1_i32).run();
    Col((&|| 1, [0; 1])).run();
    Col((&|| 2, [0; 2])).run();
    Col(1_u8).grow();
    (Col(1_u8).any(), Col("").any(), Out::from(1));
    if std::fs::exists("new").unwrap() {
        Col(std::io::ErrorKind::Other).run();
        Col(1_u16).grow();
        let _ = Out::from("");
    }
}
"#;

#[test]
fn a_new_impl_beside_an_accepted_one_is_a_new_site_in_every_build() {
    let sandbox = Sandbox::new();
    for flags in ["", "-Csymbol-mangling-version=v0", "-Copt-level=3 -Cdebuginfo=line-tables-only"]
    {
        println!("{flags}");
        build_tests(&sandbox, SUITE, &Vec::from_iter(flags.split_whitespace()));
        let _ = std::fs::remove_file(sandbox.path("new"));
        sandbox.cli("run -- ./tests").exits(0);
        let report = sandbox.report("out.csv");
        if !flags.contains("opt-level") {
            assert_eq!(report.figures("<engine::Col<i32> as engine::Op>::run"), [1, 2001]);
            assert_eq!(
                report.figures("<engine::Col<(&_, [u8; _])> as engine::Op>::run"),
                [2, 4006]
            );
            assert_eq!(report.figures("engine::Col<u8>::grow"), [2, 2005]);
            assert_eq!(report.figures("engine::Col::any"), [2, 4012]);
            assert_eq!(report.figures("<engine::Out as core::convert::From<u8>>::from"), [1, 2007]);
        }
        if flags.is_empty() {
            sandbox.cli("baseline out.csv -o baseline.toml").exits(0);
        }
        sandbox.cli("check out.csv --baseline baseline.toml").exits(0);
        sandbox.write("new", "");
        sandbox.cli("run -- ./tests").exits(0);
        let failed = sandbox.cli("check out.csv --baseline baseline.toml").exits(1);
        failed
            .prints("3 new")
            .prints("From<&str>")
            .prints("Col<u16>")
            .prints("Col<std::io::ErrorKind>");
    }
}

#[test]
fn a_baseline_whose_names_lack_the_arguments_still_matches_and_keeps_its_reasons() {
    let sandbox = Sandbox::new();
    build_tests(&sandbox, SUITE, &[]);
    sandbox.cli("run -- ./tests").exits(0);
    let names = [
        "<engine::Col as engine::Op>::run",
        "engine::Col::grow",
        "engine::Col::any",
        "<engine::Out as core::convert::From>::from",
        "engine::all",
    ];
    let entry =
        |name| format!("[[site]]\nfunction = '{name}'\nfile = 'src/lib.rs'\nreason = 'why'\n");
    sandbox.write("baseline.toml", format!("format = 1\n{}", String::from_iter(names.map(entry))));
    sandbox.cli("check out.csv --baseline baseline.toml").exits(0);
    sandbox.cli("baseline out.csv -o baseline.toml").exits(0);
    let upgraded = sandbox.read("baseline.toml");
    let sites: toml::Table = upgraded.parse().unwrap();
    let sites = sites["site"].as_array().unwrap();
    assert_eq!(
        sites.iter().filter(|site| site["function"].to_string().contains("::run")).count(),
        2,
        "{upgraded}"
    );
    assert!(sites.iter().all(|site| site.get("reason").is_some()), "{upgraded}");
    sandbox.write("new", "");
    sandbox.cli("run -- ./tests").exits(0);
    sandbox.cli("check out.csv --baseline baseline.toml").exits(1).prints("3 new");
}
