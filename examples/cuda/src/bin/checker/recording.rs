//! Running a program with capture on, and reading its CSV.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Row {
    kind: String,
    status: String,
    label: String,
    detail: String,
    pub call_stack: String,
    pub count: u64,
    pub bytes: Option<u64>,
}

pub struct Recording {
    pub stdout: String,
    rows: Vec<Row>,
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let stdout = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "it ended with {} after:\n{stdout}", output.status);
    Ok(stdout)
}

impl Recording {
    pub fn of(mut command: Command) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let out = folder.path().join("out.csv");
        command.env("RETRY_COVERAGE_OUT", &out).env("RETRY_COVERAGE_CUDA", "1");
        let stdout = output_of(command.env_remove("RETRY_COVERAGE_MIN_SIZE"))?;
        let rows: Vec<Row> =
            csv::Reader::from_path(out)?.deserialize().collect::<Result<_, _>>()?;
        if let Some(note) = rows.iter().find(|row| row.status == "incomplete") {
            bail!("{}", note.detail);
        }
        Ok(Self { stdout, rows })
    }

    pub fn rows_of(&self, label: &str, kind: &str, status: &str) -> impl Iterator<Item = &Row> {
        let is_asked =
            move |row: &&Row| [&row.label, &row.kind, &row.status] == [label, kind, status];
        self.rows.iter().filter(is_asked)
    }

    /// The sums of `count` and of `bytes`.
    pub fn totals(&self, label: &str, kind: &str, status: &str) -> (u64, u64) {
        self.rows_of(label, kind, status)
            .fold((0, 0), |(count, bytes), row| (count + row.count, bytes + row.bytes.unwrap_or(0)))
    }
}
