//! Which scopes can split, and what a rollback of each cannot free.

use retry_coverage::pool::Pool;
use retry_coverage::{scope, with_retry, with_split};
use serde_json::{Value, json};

use crate::support::{Sandbox, workload};

#[test]
fn the_report_tells_what_each_scope_can_do_and_what_it_could_not_spill_on_entry() {
    let child = workload(|| {
        let task = Pool::new(1 << 20).task();
        let (table, cache) =
            (task.consumer("table"), task.spilling_consumer("cache", |_, _| Ok(())));
        let _spillable = cache.grant(50_000).unwrap();
        let mut kept = table.grant(4096).unwrap();
        with_retry(|| table.page(100).and_then(|_inside| table.page(100))).unwrap();
        kept.shrink_to(3000);
        with_split(0..2, |_| table.page(100)).for_each(|page| drop(page.unwrap()));
        kept.shrink_to(2000);
        // A task's own retry knows it even if the step asks the pool for nothing.
        task.retry().run(&mut (), |()| Vec::<u8>::new().try_reserve(8)).unwrap();
        drop(kept);
        scope(|| table.page(100)).unwrap();
        with_retry(|| Vec::<u8>::new().try_reserve(8)).unwrap();
    });
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).exits(0);
    let told =
        sandbox.cli("report out.csv").exits(0).prints("1 scope can split, and 3 can only retry");
    told.prints("4.0 KiB HOST  only retries");
    let report = sandbox.last_report();
    let facts = |it: &Value| json!([it["can_split"], it["unspillable_bytes"]["HOST"]]);
    assert_eq!(
        Value::from_iter(report.0["scope_audits"].as_array().unwrap().iter().map(facts)),
        json!([[false, 4096], [true, 3000], [false, 2000], [null, 0], [false, null]])
    );
}
