use super::Outline;

/// Checks that just the lines which end in `// test` are test code.
#[track_caller]
fn assert_marks(source: &str) {
    let outline = Outline::parse(source).unwrap();
    for (number, line) in (1..).zip(source.lines()) {
        assert_eq!(
            outline.is_test_line(number),
            line.ends_with("// test"),
            "line {number}: {line}"
        );
    }
}

#[test]
fn a_statement_under_cfg_test_ends_where_it_ends() {
    assert_marks(
        "fn load(hook: Option<u8>) {
            #[cfg(test)] // test
            if let Some(it) = hook { // test
                fixture(it); // test
            } // test
            let hole = vec![0; 9];
            #[cfg(test)] // test
            match hook { _ => {} } // test
            hole.to_vec();
            #[cfg(test)] let Some(_) = hook else { return }; // test
            hole.to_vec();
        }",
    );
}

#[test]
fn arms_and_fields_can_be_test_code_and_a_parameter_takes_nothing_with_it() {
    assert_marks(
        "fn make(
            #[cfg(test)] hook: u8,
        ) -> Table {
            match kind {
                #[cfg(test)] Kind::Fake => fake(), // test
                _ => Table {
                    #[cfg(test)] log: vec![1], // test
                    rows: vec![2],
                },
            }
        }",
    );
}

#[test]
fn a_line_that_product_code_shares_is_the_products() {
    assert_marks(
        "fn both() {
            #[cfg(test)] fixture(); hole();
            hole(); #[cfg(test)] {
                fixture(); // test
            } // test
        }",
    );
}

#[test]
fn only_a_condition_that_needs_tests_counts() {
    assert_marks(
        "#[cfg(all(unix, any(test, doctest)))] fn a() {} // test
         #[cfg(any(test, unix))] fn b() {}
         #[cfg(not(test))] fn c() {}
         #[cfg(feature = \"test\")] fn d() {}
         #[cfg_attr(test, derive(Debug))] struct E;
         #[tokio::test(flavor = \"multi_thread\")] async fn f() {} // test
         mod tests { fn g() { \"#[test]\"; } }
         mod aid { // test
             #![cfg(test)] // test
         } // test",
    );
}

#[test]
fn the_bodies_of_macros_are_read_too() {
    let source = "macro_rules! each { ($($name:ident: $type:ty),*) => {$(
            impl From<u8> for $type { fn from(_: u8) -> Self { todo() } }
            #[test] fn $name() { $crate::run() } // test
        )*}; }
        wrapped! {
            #[test] fn inside() {} // test
        }";
    assert_marks(source);
    assert_eq!(Outline::parse(source).unwrap().impl_header(2), Some("<_ as From<u8>>"));
}

#[test]
fn each_way_to_a_modules_file_says_whether_only_tests_take_it() {
    let source = "#[cfg(test)] mod checks; mod a { #[path = \"x.rs\"] mod b; }
        #[cfg_attr(test, path = \"fake.rs\")] #[cfg_attr(unix, path = \"unix.rs\")] mod os;
        #[cfg(test)] mod tests { include!(\"cases.rs\"); }";
    let modules = Outline::parse(source).unwrap().modules.into_iter();
    let ways = modules.map(|it| (it.inside.join(it.path.unwrap_or(it.name)), it.is_test));
    let expected = [
        ("checks", true),
        ("a/x.rs", false),
        ("fake.rs", true),
        ("unix.rs", false),
        ("os", false),
        ("cases.rs", true),
    ];
    assert_eq!(Vec::from_iter(ways), expected.map(|(path, is_test)| (path.into(), is_test)));
}

#[test]
fn a_function_knows_what_it_calls_without_a_closure() {
    let source = "fn a() { assert!(rows.iter().map(|it| it.len()).eq(std::iter::repeat(1))); }
        fn b() { csv::Reader::new().map(String::from); }";
    let outline = Outline::parse(source).unwrap();
    assert_eq!(["map", "repeat"].map(|name| outline.calls(1, name)), [false, true]);
    assert_eq!(["map", "repeat"].map(|name| outline.calls(2, name)), [true, false]);
    assert!(outline.names_crate("csv") && !outline.names_crate("rows"));
}

#[test]
fn broken_source_has_no_outline_and_deep_source_overflows_no_stack() {
    assert!(Outline::parse("#[test] fn a() {").is_none());
    let deep = format!("fn a() {{ {}1{} }}", "(".repeat(3000), ")".repeat(3000));
    assert!(Outline::parse(&deep).is_some());
}
