//! Runs DataFusion queries under a memory limit, each under its own label.
//!
//! The one optional argument is a file of queries to run instead of `queries.txt`.

mod pool;
mod query;
mod tracer;

use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use datafusion::common::runtime::set_join_set_tracer;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;

use crate::pool::RecordedPool;
use crate::query::Query;
use crate::tracer::ContextTracer;

retry_coverage::install!();

const PARTITIONS: usize = 2;

fn main() -> Result<()> {
    let text = match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => include_str!("../queries.txt").to_owned(),
        [path] => fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?,
        _ => bail!("expected at most one argument: a file of name|MiB|SQL lines"),
    };
    set_join_set_tracer(&ContextTracer)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(PARTITIONS).build()?;

    for query in query::parse(&text)? {
        let start = Instant::now();
        let outcome = match retry_coverage::label(query.name, || runtime.block_on(run(&query))) {
            Ok(rows) => format!("{rows} rows"),
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                "stopped by the memory limit".to_owned()
            }
            Err(error) => return Err(error).context(format!("query {:?} failed", query.name)),
        };
        let (name, seconds) =
            (query.name.escape_debug().to_string(), start.elapsed().as_secs_f64());
        println!("{name:<12} {seconds:>7.2} s  {outcome}");
    }
    Ok(())
}

/// Counts the rows of a query. Each batch is dropped at once, so only the engine holds memory.
async fn run(query: &Query<'_>) -> datafusion::error::Result<usize> {
    let pool = RecordedPool(FairSpillPool::new(query.limit_bytes));
    let environment = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).build_arc()?;
    let config = SessionConfig::new()
        .with_target_partitions(PARTITIONS)
        // The default of 10 MiB for each partition would fill a small pool.
        .with_sort_spill_reservation_bytes(1 << 20);
    let session = SessionContext::new_with_config_rt(config, environment);
    let batches = session.sql(query.sql).await?.execute_stream().await?;
    batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await
}
