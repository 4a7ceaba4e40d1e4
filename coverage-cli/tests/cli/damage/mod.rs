//! `damage`, on small parsers that are compiled for each test.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

mod fields;
mod files;
mod reading;

use serde_json::Value;

use crate::preload::compile;
use crate::support::Sandbox;

const HEADERS: &str = r#"
    #define _GNU_SOURCE
    #include <endian.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/stat.h>
    #include <sys/uio.h>
    #include <unistd.h>
    #include "retry_coverage.h"
    #define CHECK(it) do { if (!(it)) exit(3); } while (0)
    #define TAKE(bytes) do { char *block = malloc(bytes); if (!block) abort(); free(block); } while (0)
"#;

/// A magic number, and a length of 777.
const RECORD: &[u8] = b"HEAD\x09\x03\0\0and more";

/// A project whose `./app` is this C program, with an input called `in`.
#[track_caller]
fn parser(source: &str, input: &[u8]) -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.c", &format!("{HEADERS}{source}"), "-Wno-unused -o app -ldl");
    sandbox.write("in", input);
    sandbox
}

#[track_caller]
fn damage(sandbox: &Sandbox, words: &str, status: i32) -> Value {
    let outcome = sandbox.cli(&format!("damage --format json {words}")).exits(status);
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// These fields of each finding, sorted.
fn sites(results: &Value, fields: &str) -> Vec<String> {
    let of_site = |site: &Value| {
        Vec::from_iter(fields.split(' ').map(|it| site[it].to_string().replace('"', ""))).join(" ")
    };
    let mut all = Vec::from_iter(results["sites"].as_array().unwrap().iter().map(of_site));
    all.sort();
    all
}
